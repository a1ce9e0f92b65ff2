package assistant

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/assistant/cron"
	"github.com/nanoagent/nanoagent/assistant/cron/pgcron"
	"github.com/nanoagent/nanoagent/assistant/internal/place"
	"github.com/nanoagent/nanoagent/store/filestore"
	"github.com/nanoagent/nanoagent/store/pgstore"
)

const connectTimeout = 10 * time.Second

// Storage is what an assistant keeps between runs. It needs no model and no key.
type Storage struct {
	Sessions nanoagent.SessionStore
	Memory   nanoagent.Memory
	Cron     cron.Store

	Pool *pgxpool.Pool // nil with files
}

// OpenStorage opens the files in cfg's home, or PostgreSQL if cfg has a
// DatabaseURL. The first use of a database makes its tables and copies in what the
// files hold; what cannot be copied goes to log, which may be nil. Call [Storage.Close].
func OpenStorage(ctx context.Context, cfg *config.Config, log *slog.Logger) (*Storage, error) {
	if err := cfg.Need("database_url"); err != nil {
		return nil, err
	}
	sessions, err := filestore.OpenSessions(cfg.SessionsDir())
	if err != nil {
		return nil, err
	}
	memory := workspaceMemory{cfg, sessions}
	jobs := cron.NewFileStore(filepath.Join(cfg.CronDir(), "jobs.json"))
	marker := filepath.Join(cfg.StateDir(), "copied-to-database")
	if cfg.DatabaseURL == "" {
		_ = os.Remove(marker) // the files are about to hold more than the database
		return &Storage{Sessions: chatSessions{sessions, gatewayDir(cfg)}, Memory: memory, Cron: jobs}, nil
	}

	s, store, err := openDatabase(ctx, cfg)
	if err != nil {
		return nil, err
	}
	mark := copyMark(s.Pool.Config().ConnConfig, cfg.Agent.Workspace)
	if last, _ := os.ReadFile(marker); string(last) == mark {
		return s, nil
	}
	if err = errors.Join(store.Import(ctx, sessions, memory), moveJobs(ctx, jobs, s.Cron)); err == nil {
		err = place.Write(marker, []byte(mark))
	}
	if err != nil && log != nil {
		log.Warn("not everything in the files was copied to the database; the next start tries again", "error", err)
	}
	return s, nil
}

// copyMark says which files went to which database. A copy can be repeated, so it only saves time.
func copyMark(db *pgx.ConnConfig, workspace string) string {
	parts := []string{db.Host, strconv.Itoa(int(db.Port)), db.User, db.Database, db.RuntimeParams["search_path"], db.RuntimeParams["options"], workspace}
	return fmt.Sprintf("%x\n", sha256.Sum256([]byte(strings.Join(parts, "\n"))))
}

func openDatabase(ctx context.Context, cfg *config.Config) (*Storage, *pgstore.Store, error) {
	settings, err := pgxpool.ParseConfig(cfg.DatabaseURL)
	if err != nil { // whose text may quote the password
		return nil, nil, cfg.Errorf("database_url", "must be an address such as postgres://user:password@host/database")
	}
	if settings.ConnConfig.ConnectTimeout == 0 {
		settings.ConnConfig.ConnectTimeout = connectTimeout
	}
	pool, err := pgxpool.NewWithConfig(ctx, settings)
	if err != nil {
		return nil, nil, cfg.Errorf("database_url", "%w", err)
	}
	s := &Storage{Pool: pool}
	var store *pgstore.Store
	if err = pool.Ping(ctx); err == nil {
		store, err = pgstore.Open(ctx, pool, pgstore.Options{})
	}
	if err == nil {
		s.Sessions, s.Memory = chatSessions{store, gatewayDir(cfg)}, store
		s.Cron, err = pgcron.Open(ctx, pool)
	}
	if err != nil {
		pool.Close()
		return nil, nil, cfg.Errorf("database_url", "%w", err)
	}
	return s, store, nil
}

// moveJobs leaves no job behind, so that none runs from both places.
func moveJobs(ctx context.Context, from, to cron.Store) error {
	jobs, err := from.List(ctx)
	if err != nil {
		return err
	}
	var errs []error
	for _, job := range jobs {
		if err = to.Insert(ctx, job); err == nil || errors.Is(err, cron.ErrExists) {
			err = cron.Remove(ctx, from, job.ID)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// Close ends the connections to the database, if there are any.
func (s *Storage) Close() {
	if s.Pool != nil {
		s.Pool.Close()
	}
}
