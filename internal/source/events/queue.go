package events

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake/store/cloud"
	"github.com/tarnstream/tarn/internal/secure"
	"github.com/tarnstream/tarn/internal/source/files"
	"github.com/tarnstream/tarn/internal/unit"
)

// batchMessages is the most that SQS takes or gives in a request.
const batchMessages = 10

var regionInHost = regexp.MustCompile(`(?:^|\.)([a-z]{2,4}(?:-[a-z]+)+-\d+)\.(?:[a-z]+\.)?(?:amazonaws\.|api\.aws)`)

// queue is a client of one queue, whose errors are classified.
type queue struct {
	url, endpoint     string
	aws               cloud.AWS
	visibilitySeconds int32
	http              *http.Client

	mu     sync.Mutex
	client *sqs.Client // Nil until it is needed, and after its credentials are refused.
}

func newQueue(s Settings) (*queue, error) {
	u, err := url.Parse(string(s.Queue))
	if err != nil {
		return nil, failure.Fatalf("%s.queue is not a URL", settingsKey)
	}
	q := &queue{url: string(s.Queue), endpoint: u.Scheme + "://" + u.Host, aws: s.S3.AWS, visibilitySeconds: int32(time.Duration(s.Visibility) / time.Second)}
	if region := regionInHost.FindStringSubmatch(u.Host); region != nil {
		q.aws.Region = region[1]
	}
	tls := s.S3.TLS
	tls.CAFile = cmp.Or(tls.CAFile, unit.Path(os.Getenv("AWS_CA_BUNDLE")))
	if q.http, err = tls.HTTPClient(files.StoreTimeout); err != nil {
		return nil, failure.Fatalf("%s.s3.tls: %w", settingsKey, err)
	}
	return q, nil
}

func (q *queue) close() { q.http.CloseIdleConnections() }

// connect returns a client other than refused.
func (q *queue) connect(ctx context.Context, refused *sqs.Client) (*sqs.Client, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.client != nil && q.client != refused {
		return q.client, nil
	}
	config, err := q.aws.Load(ctx, settingsKey+".s3", files.StoreTimeout)
	if err != nil {
		return nil, err
	}
	q.client = sqs.NewFromConfig(config, func(o *sqs.Options) {
		o.HTTPClient, o.BaseEndpoint, o.Region = q.http, &q.endpoint, cmp.Or(o.Region, "us-east-1")
	})
	return q.client, nil
}

// do tries a refused call once more with new credentials, since the old may have expired.
func (q *queue) do(ctx context.Context, verb string, call func(*sqs.Client) error) error {
	about := verb + " " + q.url
	var refused *sqs.Client
	for {
		client, err := q.connect(ctx, refused)
		if err != nil {
			return err
		}
		if err = call(client); err == nil || failure.IsClassified(err) {
			return err
		}
		switch status, code := cloud.AWSAnswer(err); {
		case status < http.StatusMultipleChoices:
			return secure.TransportError(about, settingsKey+".queue and s3.tls", err)
		case secure.IsOutage(status) || strings.Contains(code, "Throttl") || code == "OverLimit":
			return failure.Retriablef("%s: it answered %d %s", about, status, code)
		case strings.Contains(code, "NonExistentQueue") || code == "QueueDoesNotExist":
			return failure.Fatalf("%s: the queue does not exist; create it, or check %s.queue", about, settingsKey)
		case refused != nil:
			return failure.Fatalf("%s: it answered %d %s; check %s.s3, and that the credentials may receive and delete the queue's messages", about, status, code, settingsKey)
		}
		refused = client
	}
}

// receive waits for messages. Without a wait, SQS may say that there are none while there are.
func (q *queue) receive(ctx context.Context, waitSeconds int32) (messages []message, _ error) {
	err := q.do(ctx, "receive from", func(client *sqs.Client) error {
		reply, err := client.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{
			QueueUrl: &q.url, MaxNumberOfMessages: batchMessages, VisibilityTimeout: q.visibilitySeconds, WaitTimeSeconds: waitSeconds,
		})
		if err != nil {
			return err
		}
		for _, m := range reply.Messages {
			messages = append(messages, message{id: aws.ToString(m.MessageId), receipt: aws.ToString(m.ReceiptHandle), body: aws.ToString(m.Body)})
		}
		return nil
	})
	return messages, err
}

// remove passes over a receipt that has expired: its message comes again, with a new one.
func (q *queue) remove(ctx context.Context, messages []message) error {
	request := &sqs.DeleteMessageBatchInput{QueueUrl: &q.url}
	for i, m := range messages {
		request.Entries = append(request.Entries, types.DeleteMessageBatchRequestEntry{Id: new(strconv.Itoa(i)), ReceiptHandle: &m.receipt})
	}
	return q.do(ctx, "delete from", func(client *sqs.Client) error {
		reply, err := client.DeleteMessageBatch(ctx, request)
		if err != nil {
			return err
		}
		if at := slices.IndexFunc(reply.Failed, func(e types.BatchResultErrorEntry) bool { return !e.SenderFault }); at >= 0 {
			return failure.Retriablef("delete from %s: it answered %s", q.url, aws.ToString(reply.Failed[at].Code))
		}
		return nil
	})
}

func (q *queue) release(ctx context.Context, messages []message) error {
	request := &sqs.ChangeMessageVisibilityBatchInput{QueueUrl: &q.url}
	for i, m := range messages {
		// The SDK leaves out a timeout of zero.
		request.Entries = append(request.Entries, types.ChangeMessageVisibilityBatchRequestEntry{Id: new(strconv.Itoa(i)), ReceiptHandle: &m.receipt, VisibilityTimeout: 1})
	}
	return q.do(ctx, "give back to", func(client *sqs.Client) error {
		_, err := client.ChangeMessageVisibilityBatch(ctx, request)
		return err
	})
}
