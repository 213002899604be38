package standby

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/zeebo/xxh3"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/internal/postgres/server"
)

// storePlan records that the database is at the beginning of a copy. Every part
// gets its row now, so that a lost one cannot pass for a part not yet begun.
func storePlan(ctx context.Context, conn *pgx.Conn, plan copy.Plan, thorough bool) error {
	encoded, err := json.Marshal(plan)
	if err != nil {
		return err
	}
	if err := server.Exec(ctx, conn, "TRUNCATE "+copyTables, "DELETE FROM "+stateTable); err != nil {
		return err
	}
	at := plan.Start
	if _, err := conn.Exec(ctx, `INSERT INTO `+stateTable+` VALUES ($1, true, $2, $3, $4, $5, '', $6, '')`,
		codec.Format, at.Cluster, int64(at.Epoch), int64(at.Offset), int64(at.Hash), thorough); err != nil {
		return err
	}
	sums := make([]int64, len(plan.Parts))
	for part := range sums {
		sums[part] = progressSum(part, copy.Progress{})
	}
	_, err = conn.Exec(ctx, `
		WITH parts AS (INSERT INTO `+partTable+` SELECT n - 1, NULL, 0, false, sum FROM unnest($4::int8[]) WITH ORDINALITY given (sum, n))
		INSERT INTO `+planTable+` VALUES ($1, $2, $3)`, plan.ID, encoded, int64(xxh3.Hash(encoded)), sums)
	return err
}

func storeProgress(ctx context.Context, conn *pgx.Conn, part int, p copy.Progress) error {
	_, err := conn.Exec(ctx, `UPDATE `+partTable+` SET mark = $2, bytes = $3, done = $4, sum = $5 WHERE part = $1`,
		part, p.Mark, p.Bytes, p.Done, progressSum(part, p))
	return err
}

// progressSum guards a part's row, since a cursor that is wrong skips rows or loads them twice.
func progressSum(part int, p copy.Progress) int64 {
	return int64(xxh3.Hash(append(fmt.Appendf(nil, "%d %d %t ", part, p.Bytes, p.Done), p.Mark...)))
}

func readCursor(ctx context.Context, conn *pgx.Conn) (copy.Cursor, error) {
	var (
		encoded []byte
		sum     int64
		plan    copy.Plan
	)
	if err := conn.QueryRow(ctx, `SELECT plan, coalesce(sum, 0) FROM (SELECT) one LEFT JOIN `+planTable+` ON true`).Scan(&encoded, &sum); err != nil {
		return copy.Cursor{}, err
	}
	if sum != int64(xxh3.Hash(encoded)) || json.Unmarshal(encoded, &plan) != nil {
		return copy.Cursor{}, fmt.Errorf("the table %s %w", planTable, codec.ErrDamaged)
	}
	type row struct {
		Mark  []byte
		Bytes int64
		Done  bool
		Sum   int64
	}
	rows, err := server.Rows[row](ctx, conn, `SELECT mark, bytes, done, sum FROM `+partTable+` ORDER BY part`)
	if err != nil {
		return copy.Cursor{}, err
	}
	cursor, damaged := copy.NewCursor(plan), fmt.Errorf("the table %s %w", partTable, codec.ErrDamaged)
	if len(rows) != len(cursor.Parts) {
		return copy.Cursor{}, damaged
	}
	for part, r := range rows {
		if cursor.Parts[part] = (copy.Progress{Mark: r.Mark, Bytes: r.Bytes, Done: r.Done}); r.Sum != progressSum(part, cursor.Parts[part]) {
			return copy.Cursor{}, damaged
		}
	}
	return cursor, nil
}
