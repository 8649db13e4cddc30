package operator_test

import (
	"os"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }
