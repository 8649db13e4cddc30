package bundle

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// meterInterval is the least time between two lines of a meter.
const meterInterval = 5 * time.Second

// A meter tells now and then how much of a transfer is done.
type meter struct {
	verb     string
	progress func(string)

	mu          sync.Mutex
	done, total int64
	told        time.Time
}

func newMeter(verb string, progress func(string)) *meter {
	return &meter{verb: verb, progress: progress, told: time.Now()}
}

func (m *meter) expect(size int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.total += size
}

func (m *meter) add(size int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.done += size; time.Since(m.told) >= meterInterval {
		m.told = time.Now()
		m.progress(fmt.Sprintf("%s %s of %s", m.verb, Size(m.done), Size(m.total)))
	}
}

// count counts what one attempt reads, unless it fails.
func (m *meter) count(from io.Reader, attempt func(io.Reader) error) error {
	counted := &countedReader{Reader: from, meter: m}
	err := attempt(counted)
	if err != nil {
		m.add(-counted.read.Load())
	}
	return err
}

type countedReader struct {
	io.Reader
	meter *meter
	// read is atomic, since net/http may go on reading the body of a request that has failed.
	read atomic.Int64
}

func (r *countedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.read.Add(int64(n))
	r.meter.add(int64(n))
	return n, err
}
