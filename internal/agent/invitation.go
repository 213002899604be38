package agent

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/replagent/replagent/internal/config"
)

// Invitation tells the user of a new primary how to start a standby. It is
// empty for any other node.
func (a *Agent) Invitation() string {
	if !a.isNewPrimary {
		return ""
	}
	s, address := a.site, a.ports.peers.Addr().(*net.TCPAddr)
	command := fmt.Sprintf("replagent run --db %s --follow %s --token-file token",
		shellWord(s.engine.example()), shellWord(cmp.Or(s.advertised(address), "wss://PROXY")))
	if s.TLS.Mode != config.TLSToken {
		command += " --tls-mode " + string(s.TLS.Mode)
	}
	if s.HA.Failover == config.FailoverAuto {
		command += " --ha-failover auto --listen 0.0.0.0:7400"
	}
	text := fmt.Sprintf("To start a standby, copy the token file %s to its host and run there:\n\n  %s\n\n", s.TokenFile, command)
	if address.IP.IsLoopback() && s.Advertise == "" && s.TLS.Mode != config.TLSProxy {
		text += "Only this host can reach that address. For others, start this agent with --listen 0.0.0.0:7400.\n"
	}
	return text
}

// advertised is how others reach the listener, as far as can be told from here.
// Behind a proxy, only the settings can tell.
func (s site) advertised(address *net.TCPAddr) string {
	if s.Advertise != "" || s.TLS.Mode == config.TLSProxy {
		return s.Advertise
	}
	host, _, _ := net.SplitHostPort(s.Listen) // The settings were validated.
	if address.IP.IsUnspecified() {
		name, _ := os.Hostname() // The placeholder stands in if there is none.
		host = cmp.Or(name, "HOST")
	}
	return "wss://" + net.JoinHostPort(host, strconv.Itoa(address.Port))
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellWord quotes text so that a shell reads it as one word.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
