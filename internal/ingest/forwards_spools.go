package ingest

import (
	"slices"
	"time"

	"github.com/tarnstream/tarn/internal/forward"
	"github.com/tarnstream/tarn/internal/spool"
)

// Spools is what is on disk for each pipeline with a spool.
type Spools struct {
	Spools []Spool `json:"spools"`
}

// Spool is one pipeline's directory.
type Spool struct {
	Pipeline string      `json:"pipeline"`
	Dir      string      `json:"dir"`
	Files    []SpoolFile `json:"files"`
	// Error says why the directory cannot be listed.
	Error string `json:"error,omitempty"`
}

// SpoolFile is a spool.FileInfo.
type SpoolFile struct {
	Name      string    `json:"name"`
	SizeBytes int64     `json:"size_bytes"`
	Time      time.Time `json:"time"`
	Damaged   bool      `json:"damaged"`
}

// ListSpools lists the spool of the named pipeline, or with "" all. It takes no lock.
func ListSpools(all []Forwarding, name string) (Spools, error) {
	listed := Spools{Spools: []Spool{}}
	for _, f := range all {
		if f.SpoolDir != "" && (name == "" || f.isCalled(name)) {
			listed.Spools = append(listed.Spools, f.listSpool())
		}
	}
	if name != "" && len(listed.Spools) == 0 {
		return listed, requestErrorf(ErrUnknown, "no pipeline here that has a spool is called %q; leave the name out to list all", name)
	}
	return listed, nil
}

// Spools is ListSpools of the ingester's own pipelines, without the spools that are on other nodes.
func (in *Ingester) Spools(name string) (Spools, error) {
	listed, err := ListSpools(in.Forwarded(), name)
	listed.Spools = slices.DeleteFunc(listed.Spools, func(s Spool) bool {
		return slices.ContainsFunc(in.forwards(), func(f *forwardRun) bool { return f.Name == s.Pipeline && !f.spoolsHere() })
	})
	return listed, err
}

func (f *forwardRun) spoolsHere() bool { return f.in.Node == "" || f.Node == "" || f.Node == f.in.Node }

// HasSpooled reports whether a spool on this machine holds events.
func (f Forwarding) HasSpooled() bool { return f.SpoolDir != "" && f.listSpool().status().Files > 0 }

func (f Forwarding) listSpool() Spool {
	listed := Spool{Pipeline: f.Name, Dir: f.SpoolDir, Files: []SpoolFile{}}
	files, err := spool.List(f.SpoolDir)
	if err != nil {
		listed.Error = err.Error()
	}
	for _, file := range files {
		listed.Files = append(listed.Files, SpoolFile{Name: file.Name, SizeBytes: file.SizeBytes, Time: file.Time, Damaged: file.Damaged})
	}
	return listed
}

func (s Spool) status() *forward.SpoolStatus {
	status := new(forward.SpoolStatus)
	for _, file := range slices.Backward(s.Files) {
		if !file.Damaged {
			status.Files, status.SizeBytes, status.Oldest = status.Files+1, status.SizeBytes+file.SizeBytes, file.Time
		}
	}
	return status
}
