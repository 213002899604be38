package replication

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/replagent/replagent/replication/internal/wire"
	"github.com/replagent/replagent/replication/verify"
)

// serveVerify shows a standby one view of the database, for as long as the link lasts.
func (s *peerSession) serveVerify(link *wire.Link) {
	v := s.openService(link, &s.verifying)
	asks := make(chan itemsAsk)
	v.tasks.run(func(ctx context.Context) error {
		for limits := only(kindItemsAsk); ; {
			_, body, err := link.Receive(limits)
			if err == nil {
				err = handle(body, func(ask itemsAsk) error {
					select {
					case asks <- ask:
						return nil
					case <-ctx.Done():
						return context.Cause(ctx)
					}
				})
			}
			if err != nil {
				return err
			}
		}
	})
	v.tasks.run(func(ctx context.Context) error { return v.reportWork(ctx, func() bool { return true }) })
	v.run(func(ctx context.Context) error { return v.show(ctx, asks) })
	s.log.Debug("verify link closed", "cause", v.tasks.wait().Error())
}

func (v *service) show(ctx context.Context, asks <-chan itemsAsk) (err error) {
	if err := v.primary.opened(ctx); err != nil {
		return err
	}
	freezer, ok := v.primary.source.(verify.Freezer)
	if !ok {
		return errors.ErrUnsupported
	}
	view, err := freezer.Freeze(ctx, &v.work)
	if err != nil {
		return fmt.Errorf("take a view of the database: %w", err)
	}
	defer func() { err = errors.Join(err, view.Close()) }()
	subjects, err := view.Subjects(ctx)
	if err == nil {
		err = send(v.link, kindView, viewTaken{Position: view.Position(), Subjects: subjects})
	}
	for i := 0; err == nil && i < len(subjects); i++ {
		err = v.sendSums(ctx, view, subjects[i])
	}
	for err == nil {
		select {
		case ask := <-asks:
			if ask.Subject < 0 || ask.Subject >= len(subjects) {
				return fmt.Errorf("%w: there is no subject %d", wire.ErrBadFrame, ask.Subject)
			}
			err = v.sendItems(ctx, view, subjects[ask.Subject], ask.Buckets)
		case <-ctx.Done():
			return nil
		}
	}
	return err
}

func (v *service) sendSums(ctx context.Context, view verify.View, subject verify.Subject) error {
	sums, err := view.Sums(ctx, subject.Name, subject.Buckets(), &v.work)
	if err != nil {
		return fmt.Errorf("hash %s: %w", subject.Name, err)
	}
	body, err := binary.Append(nil, binary.LittleEndian, sums)
	if err != nil {
		return err
	}
	return v.link.Send(kindSums, body, wire.Mode{Packed: true, Bulk: true})
}

func (v *service) sendItems(ctx context.Context, view verify.View, subject verify.Subject, buckets []int) error {
	for _, bucket := range buckets {
		if bucket < 0 || bucket >= subject.Buckets() {
			return fmt.Errorf("%w: %s has no bucket %d", wire.ErrBadFrame, subject.Name, bucket)
		}
	}
	items, err := verify.Collect(ctx, view, subject, buckets, &v.work)
	if err != nil {
		return fmt.Errorf("list %s: %w", subject.Name, err)
	}
	body, err := encode(items)
	if err != nil {
		return err
	}
	return v.link.Send(kindItems, body, wire.Mode{Bulk: true})
}
