package spend

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestCallsUnderTwoLimitsDoNotBlockEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		little := func() Amount { return Amount{Tokens: 1, Cost: 1} } // room for one call
		a, b := Limit{new(Gate), little}, Limit{new(Gate), little}
		var wg sync.WaitGroup
		began := time.Now()
		for _, limits := range [][]Limit{{a, b}, {a, b}, {b, a}} {
			wg.Go(func() {
				_, pass, err := Admit(t.Context(), Call{}, limits)
				if err != nil {
					t.Error(err)
				}
				time.Sleep(time.Second)
				pass.Leave(Used{Input: 1, Output: 1})
			})
			synctest.Wait()
		}
		wg.Wait()
		if took := time.Since(began); took != 3*time.Second {
			t.Errorf("three calls of a second, one at a time, took %v", took)
		}
	})
}
