package events

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
)

// object is one that a notification says was written.
type object struct {
	Bucket string `json:"bucket"`
	Key    string `json:"key"`
	// Decoded is another reading of the key, from a sender that does not say whether it encodes keys.
	Decoded string `json:"decoded,omitempty"`
	Version string `json:"version,omitempty"`
	ETag    string `json:"etag,omitempty"`

	sequencer string
}

// id goes by the content where it can, so that an upload that its sender repeated lands once too.
func (o object) id() uint64 {
	return xxh3.HashString(o.Bucket + "/" + o.Key + "\x00" + cmp.Or(o.ETag, o.Version, o.sequencer))
}

func (o object) keys() []string {
	if o.Decoded == "" {
		return []string{o.Key}
	}
	return []string{o.Key, o.Decoded}
}

func (o object) location() string { return "s3://" + o.Bucket + "/" + o.Key }

// notification has the fields of each form: S3's own, its test event, SNS's envelope and EventBridge's event.
type notification struct {
	Records []struct {
		EventName string
		S3        *subject
	}
	Event         string
	Type, Message string
	Source        string
	DetailType    string `json:"detail-type"`
	Detail        subject
}

type subject struct {
	Bucket struct{ Name string }
	Object struct {
		Key, ETag, Sequencer, VersionID string
		BridgeVersion                   string `json:"version-id"`
	}
}

var (
	errForeign = errors.New("it is none of S3's notifications, as S3, SNS or EventBridge sends them")
	bucketName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,255}$`)
	// MinIO calls these creations too.
	notWrites = []string{"PutTagging", "DeleteTagging", "PutRetention", "PutLegalHold"}
)

// parseNotification returns the objects that were written. The test event, and one of any other change, has none.
func parseNotification(body string) ([]object, error) {
	var n notification
	err := json.Unmarshal([]byte(body), &n)
	if inner := n.Message; err == nil && n.Type == "Notification" {
		n = notification{}
		err = json.Unmarshal([]byte(inner), &n)
	}
	switch {
	case err != nil:
		return nil, errForeign
	case n.Event == "s3:TestEvent", n.Source == "aws.s3" && strings.HasPrefix(n.DetailType, "Object ") && n.DetailType != "Object Created":
		return nil, nil
	case n.DetailType == "Object Created":
		o, err := n.Detail.object()
		if decoded, err := url.QueryUnescape(o.Key); err == nil && decoded != o.Key {
			o.Decoded = decoded
		}
		return []object{o}, err
	case len(n.Records) == 0:
		return nil, errForeign
	}
	var objects []object
	for _, r := range n.Records {
		if r.S3 == nil || r.EventName == "" {
			return nil, errForeign
		}
		if how, created := strings.CutPrefix(strings.TrimPrefix(r.EventName, "s3:"), "ObjectCreated:"); !created || slices.Contains(notWrites, how) {
			continue
		}
		o, err := r.S3.object()
		if err != nil {
			return nil, err
		}
		if decoded, err := url.QueryUnescape(o.Key); err == nil { // Otherwise its sender does not encode.
			o.Key = decoded
		}
		objects = append(objects, o)
	}
	return objects, nil
}

func (s subject) object() (object, error) {
	o := object{Bucket: s.Bucket.Name, Key: s.Object.Key, ETag: strings.Trim(s.Object.ETag, `"`), sequencer: s.Object.Sequencer}
	if version := cmp.Or(s.Object.VersionID, s.Object.BridgeVersion); version != "null" {
		o.Version = version
	}
	if !bucketName.MatchString(o.Bucket) || o.Key == "" {
		return o, fmt.Errorf("it names no object: the bucket is %.80q and the key %.80q", o.Bucket, o.Key)
	}
	return o, nil
}
