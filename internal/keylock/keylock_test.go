package keylock

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestWaitersGoInOrderAndLeaveNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var locks Locks[string]
		unlock, _ := locks.Lock(t.Context(), "a")
		unlockOther, _ := locks.Lock(t.Context(), "b")
		unlockOther()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := locks.Lock(ctx, "a"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Lock of a held key: %v", err)
		}
		var order []int
		for i := range 3 {
			go func() {
				unlock, _ := locks.Lock(t.Context(), "a")
				order = append(order, i)
				unlock()
			}()
			synctest.Wait()
		}
		unlock()
		synctest.Wait()
		if !slices.Equal(order, []int{0, 1, 2}) || len(locks.locks) > 0 {
			t.Errorf("the order was %v, and %d keys are left", order, len(locks.locks))
		}
	})
}
