package cron

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/nanoagent/nanoagent/internal/jsonx"
)

type jobsFile struct {
	Version int         `json:"version"`
	Jobs    []storedJob `json:"jobs"`
}

type storedJob struct {
	Job

	// ScheduleHash identifies the schedule that Next belongs to, which shows a hand
	// edit. It is a hash so that a search and replace cannot change both.
	ScheduleHash string `json:"schedule_hash,omitempty"`
}

func (s Schedule) hash() string {
	return fmt.Sprintf("%.6x", sha256.Sum256(fmt.Appendf(nil, "%d %d %q %q", s.At.UnixMilli(), s.Every, s.Expr, s.TZ)))
}

// needsNewTime reports whether a person has changed the job's schedule, or added the job.
func (j storedJob) needsNewTime() bool {
	s := j.Schedule
	// A job without a hash was written by hand or by an earlier release, so all that
	// can be checked is whether its schedule could have given its time.
	switch {
	case j.ScheduleHash != "":
		return j.ScheduleHash != s.hash()
	case j.Next.IsZero():
		return j.LastRun.IsZero() || s.At.After(j.LastRun)
	case s.Every > 0:
		_, err := s.Next(j.Next)
		return err != nil
	}
	next, err := s.Next(j.Next.Add(-time.Nanosecond))
	return err != nil || !next.Equal(j.Next)
}

func encodeJobs(jobs []Job) ([]byte, error) {
	file := jobsFile{fileVersion, make([]storedJob, len(jobs))}
	for i, job := range jobs {
		file.Jobs[i] = storedJob{job, job.Schedule.hash()}
	}
	data, err := json.Marshal(file, jsonv1.FormatDurationAsNano(true), jsontext.AllowInvalidUTF8(true), jsontext.WithIndent("  "))
	return append(data, '\n'), err
}

// decodeTime also takes a space for the T, as people write it.
func decodeTime(data []byte, t *time.Time) error {
	return t.UnmarshalJSON(bytes.Replace(data, []byte(" "), []byte("T"), 1))
}

// decodeJobs reads a file that was last saved at the given time. It is strict, because
// writing the file back would drop what it passed over.
func decodeJobs(data []byte, saved time.Time) (jobs []Job, rescheduled bool, err error) {
	if len(data) == 0 {
		return nil, false, nil
	}
	options := json.JoinOptions(json.MatchCaseInsensitiveNames(true), jsonv1.FormatDurationAsNano(true),
		json.WithUnmarshalers(json.UnmarshalFunc(decodeTime)))
	var head struct{ Version int }
	if err := json.Unmarshal(data, &head, options); err != nil {
		return nil, false, jsonx.Locate(data, err)
	}
	if err := checkVersion(head.Version); err != nil {
		return nil, false, jsonx.LocateAt(data, "/version", err)
	}
	var file jobsFile
	if err := json.Unmarshal(data, &file, options, json.RejectUnknownMembers(true)); err != nil {
		return nil, false, jsonx.Locate(data, err)
	}
	jobs = make([]Job, 0, len(file.Jobs))
	seen := make(map[string]bool, len(file.Jobs))
	for i, job := range file.Jobs {
		mistake := func(key string, err error) error {
			return jsonx.LocateAt(data, jsontext.Pointer(fmt.Sprintf("/jobs/%d/%s", i, key)), err)
		}
		if job.ID == "" || seen[job.ID] {
			return nil, false, mistake("id", fmt.Errorf("the job id %q is empty or repeated", job.ID))
		}
		seen[job.ID] = true
		if job.needsNewTime() {
			if job.Next, err = job.Schedule.firstRun(saved); err != nil {
				return nil, false, mistake("schedule", err)
			}
			if err := job.checkContent(); err != nil {
				return nil, false, mistake("id", err)
			}
			rescheduled = true
		}
		jobs = append(jobs, job.Job)
	}
	return jobs, rescheduled, nil
}
