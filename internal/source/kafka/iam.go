package kafka

import (
	"context"
	"errors"
	"net"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	"github.com/twmb/franz-go/pkg/sasl"
	msk "github.com/twmb/franz-go/pkg/sasl/aws"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/secure"
)

// AWS adjusts the AWS SDK's usual search for credentials.
type AWS struct {
	// RoleARN is a role to assume with the credentials that are found.
	RoleARN string `yaml:"role_arn"`
	// Region is where STS is asked. Brokers are signed for by the region in their names.
	Region string `yaml:"region"`
}

// renewCredentialsEarly keeps a broker from opening a session that is about to end.
const renewCredentialsEarly = 5 * time.Minute

var brokerRegion = regexp.MustCompile(`\.kafka(?:-serverless)?\.([a-z0-9-]+)\.`)

// iam is AWS_MSK_IAM.
type iam struct {
	settings AWS

	mu       sync.Mutex // Held while credentials are fetched, so that connections share them.
	provider aws.CredentialsProvider
	found    bool // The provider has given credentials before.
}

func (*iam) Name() string { return string(MSKIAM) }

func (m *iam) Authenticate(ctx context.Context, host string) (sasl.Session, []byte, error) {
	keys, err := m.credentials(ctx, host)
	if err != nil {
		return nil, nil, explained{err}
	}
	auth := msk.Auth{AccessKey: keys.AccessKeyID, SecretKey: keys.SecretAccessKey, SessionToken: keys.SessionToken, UserAgent: "tarn"}
	session, first, err := auth.AsManagedStreamingIAMMechanism().Authenticate(ctx, host)
	if err != nil {
		return nil, nil, explained{failure.Fatalf("%w; set AWS_REGION to the cluster's region", err)}
	}
	return session, first, nil
}

func (m *iam) credentials(ctx context.Context, host string) (aws.Credentials, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.found {
		if err := m.load(ctx, host); err != nil {
			return aws.Credentials{}, failure.Fatalf("load the AWS configuration: %w; check AWS_PROFILE and the files in ~/.aws", err)
		}
	}
	keys, err := m.provider.Retrieve(ctx)
	if err != nil {
		return keys, m.classify(err)
	}
	m.found = true
	return keys, nil
}

func (m *iam) load(ctx context.Context, host string) error {
	early := func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = renewCredentialsEarly }
	options := append(secure.AWSOptions(m.settings.Region), config.WithCredentialsCacheOptions(early))
	if match := brokerRegion.FindStringSubmatch(host); match != nil {
		options = append(options, config.WithDefaultRegion(match[1]))
	}
	loaded, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return err
	}
	m.provider = loaded.Credentials
	if m.settings.RoleARN != "" {
		// MSK refuses to renew a connection under another session name, and the default one varies.
		named := func(o *stscreds.AssumeRoleOptions) { o.RoleSessionName = "tarn" }
		m.provider = aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(sts.NewFromConfig(loaded), m.settings.RoleARN, named), early)
	}
	return nil
}

// classify does not quote the SDK, whose errors may hold a session token or the output of a credential process.
func (m *iam) classify(err error) error {
	// The search ends at the instance's metadata, which off EC2 looks like an outage.
	exhausted := !m.found && strings.Contains(err.Error(), "no EC2 IMDS role found")
	passing := retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool()
	answer, answered := errors.AsType[smithy.APIError](err)
	socket, unanswered := errors.AsType[*net.OpError](err)
	switch {
	case exhausted:
	case answered && passing:
		return failure.Retriablef("get AWS credentials: AWS answered %s", answer.ErrorCode())
	case answered:
		return failure.Fatalf("get AWS credentials: AWS answered %s; check kafka.sasl.aws.role_arn, and that the role trusts this identity", answer.ErrorCode())
	case unanswered:
		return failure.Retriablef("get AWS credentials: %w", socket)
	case passing, m.found, errors.Is(err, context.DeadlineExceeded):
		return failure.Retriablef("get AWS credentials: their source does not answer")
	}
	return failure.Fatalf("found no usable AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or AWS_PROFILE, " +
		"or give the machine a role, and try them with `aws sts get-caller-identity`")
}

// iamRefused classifies a failed authentication, which is also how MSK limits the rate of connections.
func iamRefused(err error) error {
	if strings.Contains(err.Error(), "Too many connects") {
		return failure.Retriablef("the broker is limiting new connections")
	}
	return failure.Fatalf("the broker refused the AWS identity; check the credentials, and that their policy allows kafka-cluster:Connect")
}
