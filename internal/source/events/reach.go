package events

import (
	"context"
	"errors"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/tarnstream/tarn/internal/lake/store/cloud"
)

// ErrUndescribed is no fault: reading a queue does not take the right to describe it.
var ErrUndescribed = errors.New("the queue answers, but without sqs:GetQueueAttributes there is no telling whether it may be read")

// Reach asks the queue about itself. It receives nothing, which would hide messages from a node that runs.
func (s *Stream) Reach(ctx context.Context) error {
	denied := false
	err := s.queue.do(ctx, "describe", func(client *sqs.Client) error {
		_, err := client.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{
			QueueUrl: &s.queue.url, AttributeNames: []types.QueueAttributeName{types.QueueAttributeNameQueueArn},
		})
		_, code := cloud.AWSAnswer(err)
		denied = strings.HasPrefix(code, "AccessDenied")
		return err
	})
	if denied {
		return ErrUndescribed
	}
	return err
}
