package cron_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/cron"
)

func Example() {
	dir, err := os.MkdirTemp("", "cron")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	store := cron.NewFileStore(filepath.Join(dir, "jobs.json"))
	_, err = cron.Add(ctx, store, cron.Job{
		Message:  "Water the lemon tree",
		Schedule: cron.Schedule{At: time.Now()},
		Chat:     bus.Chat{Address: bus.Address{Channel: "telegram", Chat: "42"}},
	})
	scheduler := cron.Scheduler{Store: store, Fire: func(_ context.Context, job cron.Job, runID string) error {
		fmt.Println(job.Chat, job.Message)
		cancel()
		return nil
	}}
	if err == nil {
		err = scheduler.Run(ctx)
	}
	if err != nil {
		log.Print(err)
	}
	// Output: telegram:42 Water the lemon tree
}
