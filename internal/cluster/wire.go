package cluster

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

const (
	// wireVersion rises only for a change that an older node must not ignore: added fields leave it as it is.
	wireVersion     = 1
	maxMessageBytes = 32 << 20
)

// identity is what a member tells all the others about itself.
type identity struct {
	Name string `json:"name"`
	// Process tells one run of a node from the next.
	Process string   `json:"process"`
	Address string   `json:"address"`
	Version string   `json:"version,omitempty"`
	Digest  string   `json:"digest,omitempty"`
	Reads   []string `json:"reads,omitempty"`
}

// claims is what a member wants, and what it has. Each list is sorted.
type claims struct {
	Wants []string `json:"wants,omitempty"`
	// Pins are the wanted units that no other member may have.
	Pins  []string `json:"pins,omitempty"`
	Holds []string `json:"holds,omitempty"`
	// Leaving are the units that it was told to hand over, and has not released yet.
	Leaving []string `json:"leaving,omitempty"`
}

// application is a member's metadata in a JoinGroup request.
type application struct {
	identity
	claims
	// Generation is that of the last assignment it acted on.
	Generation int64 `json:"generation"`
	// Expelled says that Kafka has ended its session since then.
	Expelled bool `json:"expelled,omitempty"`
	// Attempt differs each time, since Kafka starts no rebalance for metadata that it already has.
	Attempt int64 `json:"attempt"`
}

// assignment is what the leader sends to every member. It is not changed once made.
type assignment struct {
	// Generation keeps rising even if Kafka forgets the group.
	Generation int64  `json:"generation"`
	Seats      []seat `json:"members"`
	// Refused says, by Kafka's member id, why a member was left out.
	Refused map[string]string `json:"refused,omitempty"`
}

// seat is one member's part of an assignment.
type seat struct {
	identity
	Units []string `json:"units,omitempty"`
	// Leaving are the units that it must hand over, each with the member that it is meant for, if any.
	Leaving map[string]string `json:"leaving,omitempty"`
	// Stale says that what it held before this assignment may have had another holder meanwhile.
	Stale bool `json:"stale,omitempty"`
	// Awaited says that it has not come back yet from an outage that ended every session.
	Awaited bool `json:"awaited,omitempty"`
}

// seatOf returns the seat of that very process, or nil.
func (a *assignment) seatOf(who identity) *seat {
	for i := range a.Seats {
		if s := &a.Seats[i]; s.Name == who.Name && s.Process == who.Process {
			return s
		}
	}
	return nil
}

// encode compresses, since Kafka keeps the messages of all members in one record.
func encode[M application | assignment](message M) []byte {
	out := bytes.NewBuffer([]byte{wireVersion})
	zipped := gzip.NewWriter(out)
	if err := errors.Join(json.NewEncoder(zipped).Encode(message), zipped.Close()); err != nil {
		panic(err) // Strings and numbers, into memory.
	}
	return out.Bytes()
}

func decode[M application | assignment](data []byte) (message M, err error) {
	switch {
	case len(data) == 0 || data[0] == 0:
		return message, errors.New("it has no version")
	case data[0] > wireVersion:
		return message, newerError(int(data[0]), wireVersion)
	}
	zipped, err := gzip.NewReader(bytes.NewReader(data[1:]))
	if err != nil {
		return message, fmt.Errorf("it is damaged: %w", err)
	}
	text, err := io.ReadAll(io.LimitReader(zipped, maxMessageBytes))
	if err == nil {
		err = json.Unmarshal(text, &message)
	}
	if err != nil {
		return message, fmt.Errorf("it is damaged: %w", err)
	}
	return message, nil
}

func newerError(version, known int) error {
	return fmt.Errorf("it has version %d, and this tarn reads up to version %d; upgrade tarn", version, known)
}
