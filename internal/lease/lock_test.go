package lease

import (
	"context"
	"errors"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

func TestALapsedTermIsNotRenewed(t *testing.T) {
	for age, want := range map[time.Duration]error{0: nil, leaseDuration: ErrLost} {
		var l lock
		sent := 0
		renew := func(at time.Time) error {
			record := resourcelock.LeaderElectionRecord{RenewTime: metav1.NewTime(at)}
			return l.write(t.Context(), record, func(context.Context, resourcelock.LeaderElectionRecord) error {
				sent++
				return nil
			})
		}
		if err := renew(time.Now().Add(-age)); err != nil {
			t.Fatal(err)
		}
		err := renew(time.Now())
		if !errors.Is(err, want) || !errors.Is(l.fence(), want) || (sent == 2) != (want == nil) {
			t.Errorf("after %s, the renewal gave %v and the fence %v, with %d writes; want %v", age, err, l.fence(), sent, want)
		}
	}
}
