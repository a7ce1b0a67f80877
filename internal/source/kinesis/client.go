package kinesis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	sdk "github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake/store/cloud"
	"github.com/tarnstream/tarn/internal/secure"
	"github.com/tarnstream/tarn/internal/source"
)

const callTimeout = 30 * time.Second

var (
	errThrottled = errors.New("the rate of reads is exceeded")
	errExpired   = errors.New("the shard iterator has expired")
)

// client makes one attempt at each call, and classifies its error. It may be used from any goroutine.
type client struct {
	settings Settings
	name     string

	mu  sync.Mutex
	api *sdk.Client // Made by the first call.
	// aheadMs is how far Kinesis's clock is ahead of this machine's, to about a second.
	aheadMs atomic.Int64
}

// summary describes a stream.
type summary struct {
	createdMs, retentionMs int64
	resharding             bool
}

// shard is an entry in a stream's listing.
type shard struct {
	id      string
	parents []string
	end     sequence // Empty while it is open.
}

func (c *client) connect(ctx context.Context) (*sdk.Client, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.api != nil {
		return c.api, nil
	}
	keys := c.settings.AWS
	region, _ := c.settings.split()
	keys.Region = cmp.Or(keys.Region, region)
	config, err := keys.Load(ctx, "source.kinesis", callTimeout)
	if err != nil {
		return nil, err
	} else if config.Region == "" {
		return nil, failure.Fatalf("the region of stream %s is not known; set source.kinesis.region or AWS_REGION", c.name)
	}
	c.api = sdk.NewFromConfig(config, func(o *sdk.Options) {
		if c.settings.Endpoint != "" {
			o.BaseEndpoint = new(string(c.settings.Endpoint))
		}
	})
	return c.api, nil
}

// target returns the stream's name or its ARN, as the settings have it.
func (c *client) target() (name, arn *string) {
	if c.settings.Stream == c.name {
		return &c.name, nil
	}
	return nil, &c.settings.Stream
}

// nowMs is the time at Kinesis, whose clock stamps and expires the records.
func (c *client) nowMs() int64 { return time.Now().UnixMilli() + c.aheadMs.Load() }

// noteClock believes this machine's clock if it agrees with an answer's date, which is only in whole seconds.
func (c *client) noteClock(askedAt time.Time, answer middleware.Metadata) {
	date, ok := awsmiddleware.GetServerTime(answer)
	switch now := time.Now(); {
	case !ok:
	case date.After(now):
		c.aheadMs.Store(date.Sub(now).Milliseconds())
	default:
		c.aheadMs.Store(min(date.Add(time.Second).Sub(askedAt).Milliseconds(), 0))
	}
}

func (c *client) describe(ctx context.Context) (summary, error) {
	api, err := c.connect(ctx)
	if err != nil {
		return summary{}, err
	}
	var in sdk.DescribeStreamSummaryInput
	in.StreamName, in.StreamARN = c.target()
	askedAt := time.Now()
	out, err := api.DescribeStreamSummary(ctx, &in)
	if err != nil {
		return summary{}, c.classify("DescribeStreamSummary", err)
	}
	c.noteClock(askedAt, out.ResultMetadata)
	about := out.StreamDescriptionSummary
	if about == nil || about.StreamCreationTimestamp == nil || about.RetentionPeriodHours == nil {
		return summary{}, failure.Fatalf("stream %s: the answer to DescribeStreamSummary is not Kinesis's; check source.kinesis.endpoint", c.name)
	} else if about.StreamStatus == types.StreamStatusCreating {
		return summary{}, failure.Retriablef("stream %s is still being created", c.name)
	}
	return summary{
		createdMs: about.StreamCreationTimestamp.UnixMilli(), retentionMs: int64(*about.RetentionPeriodHours) * time.Hour.Milliseconds(),
		resharding: about.StreamStatus == types.StreamStatusUpdating,
	}, nil
}

// list returns the shards that have not expired.
func (c *client) list(ctx context.Context) (shards []shard, _ error) {
	api, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	var in sdk.ListShardsInput
	for in.StreamName, in.StreamARN = c.target(); ; in.StreamName = nil { // A token may not come with a name.
		out, err := api.ListShards(ctx, &in)
		if err != nil {
			return nil, c.classify("ListShards", err)
		}
		for _, listed := range out.Shards {
			s := shard{id: aws.ToString(listed.ShardId)}
			for _, parent := range []*string{listed.ParentShardId, listed.AdjacentParentShardId} {
				if parent != nil {
					s.parents = append(s.parents, *parent)
				}
			}
			if listed.SequenceNumberRange != nil {
				s.end = sequence(aws.ToString(listed.SequenceNumberRange.EndingSequenceNumber))
			}
			shards = append(shards, s)
		}
		if in.NextToken = out.NextToken; in.NextToken == nil {
			return shards, nil
		}
	}
}

// seek returns an iterator. The input needs only the shard and the place.
func (c *client) seek(ctx context.Context, in sdk.GetShardIteratorInput) (*string, error) {
	api, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	in.StreamName, in.StreamARN = c.target()
	out, err := api.GetShardIterator(ctx, &in)
	if err != nil {
		return nil, c.classify("GetShardIterator", err)
	}
	return out.ShardIterator, nil
}

func (c *client) read(ctx context.Context, iterator *string, limit int32) (*sdk.GetRecordsOutput, error) {
	api, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	_, arn := c.target()
	askedAt := time.Now()
	out, err := api.GetRecords(ctx, &sdk.GetRecordsInput{ShardIterator: iterator, Limit: &limit, StreamARN: arn})
	if err != nil {
		return nil, c.classify("GetRecords", err)
	}
	c.noteClock(askedAt, out.ResultMetadata)
	return out, nil
}

func (c *client) classify(call string, err error) error {
	about := fmt.Sprintf("stream %s: %s", c.name, call)
	status, code := cloud.AWSAnswer(err)
	if failure.IsClassified(err) { // By the search for credentials.
		return fmt.Errorf("%s: %w", about, err)
	} else if status < http.StatusMultipleChoices {
		return secure.TransportError(about, "source.kinesis.endpoint", err)
	}
	answer := fmt.Sprintf("%s answered %d", about, status)
	if refusal, ok := errors.AsType[smithy.APIError](err); ok && code != "InvalidSignatureException" { // That one quotes the session token.
		answer += fmt.Sprintf(" %s (%s)", code, refusal.ErrorMessage())
	}
	switch code {
	case "ProvisionedThroughputExceededException", "LimitExceededException", "ThrottlingException", "KMSThrottlingException":
		return failure.Retriablef("%s: %w; if that lasts, add shards or have the stream's consumers poll less often", answer, errThrottled)
	case "ExpiredIteratorException":
		return failure.Retriablef("%s: %w", about, errExpired)
	case "ExpiredNextTokenException", "ResourceInUseException", "ExpiredTokenException", "RequestExpired":
		return failure.Retriablef("%s", answer)
	case "ResourceNotFoundException":
		return failure.Fatalf("%s; check source.kinesis.stream and region", answer)
	case "InvalidArgumentException", "ValidationException":
		return failure.Fatalf("%s; check source.kinesis.stream and start", answer)
	}
	if secure.IsOutage(status) {
		return failure.Retriablef("%s", answer)
	}
	return failure.Fatalf("%s; check the credentials, this machine's clock, and that the policy allows kinesis:%s, and kms:Decrypt for an encrypted stream", answer, call)
}

// gonef formats the fatal error of a cursor that the stream does not continue.
func (c *client) gonef(format string, args ...any) error {
	return failure.Fatalf("stream %s: %s: %w", c.name, fmt.Sprintf(format, args...), source.ErrGone)
}
