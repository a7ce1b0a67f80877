package cloud

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/smithy-go"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/secure"
)

const (
	renewEarly = 5 * time.Minute
	// rolePatience is how long a metadata service that does not answer counts as down, and not as absent.
	rolePatience = 30 * time.Second
)

// foundAWS outlives a reconnection: once the search has found credentials, their absence is an outage.
var foundAWS atomic.Bool

// Load searches as the SDK does, without asking any server yet. Errors, also
// those of its credentials, are classified and call the settings by their key.
func (a AWS) Load(ctx context.Context, key string, timeout time.Duration) (aws.Config, error) {
	options := append(secure.AWSOptions(a.Region),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(timeout)),
		config.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = renewEarly }))
	if a.AccessKeyID != "" {
		options = append(options, config.WithCredentialsProvider(credentials.NewStaticCredentialsProvider(a.AccessKeyID, a.SecretAccessKey, a.SessionToken)))
	}
	loaded, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return loaded, failure.Fatalf("load the AWS configuration: %w; check AWS_PROFILE and the files in ~/.aws", err)
	}
	chain := loaded.Credentials
	giveUpAt := sync.OnceValue(func() time.Time { return time.Now().Add(rolePatience) })
	loaded.Credentials = aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		keys, err := chain.Retrieve(ctx)
		status, code := AWSAnswer(err)
		switch {
		case err == nil:
			if a.AccessKeyID == "" {
				foundAWS.Store(true)
			}
			return keys, nil
		case ctx.Err() != nil || secure.IsOutage(status) || strings.HasPrefix(code, "Throttl") || code == "IDPCommunicationError":
		case !foundAWS.Load() && strings.Contains(err.Error(), "EC2 IMDS"): // The last place that the SDK looks in.
			if errors.Is(err, context.DeadlineExceeded) && time.Now().Before(giveUpAt()) {
				break
			}
			return keys, failure.Fatalf("no AWS credentials were found; set %s.access_key_id and secret_access_key, or AWS_PROFILE, or give the machine a role", key)
		case status >= 400:
			return keys, failure.Fatalf("AWS gave no credentials, and answered %d %s; check the role or the profile", status, code)
		}
		return keys, failure.Retriablef("get AWS credentials: %w", err)
	})
	return loaded, nil
}

// AWSAnswer returns the status and error code that an AWS service replied with, if it did.
func AWSAnswer(err error) (status int, code string) {
	if reply, ok := errors.AsType[*awshttp.ResponseError](err); ok && reply.Response != nil && reply.Response.Response != nil {
		status = reply.HTTPStatusCode()
	}
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		code = refusal.ErrorCode()
	}
	return status, code
}
