# Copy this to /etc/replagent/app.yaml, and run: systemctl enable --now replagent@app

# For a SQLite path, see the top of `systemctl cat replagent@app`.
db: postgres:///app?host=/run/postgresql
# The unit can write only here. The last part is the instance's name.
data_dir: /var/lib/replagent/app

# On the primary:
listen: 0.0.0.0:7400
# On a standby, in place of listen:
#follow: wss://primary.example:7400
#token_file: /etc/replagent/app.token

http: 127.0.0.1:7401
