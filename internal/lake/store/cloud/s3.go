package cloud

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"gocloud.dev/blob/s3blob"
	"golang.org/x/sync/errgroup"
)

const (
	defaultPartBytes = 16 << 20
	maxParts         = 10_000
	partsAtOnce      = 4
	quickBackoff     = 50 * time.Millisecond
)

func (s *Store) openS3(ctx context.Context, r root, settings S3) (*bucket, error) {
	config, err := settings.Load(ctx, s.hints.key+".s3", s.timeout)
	if err != nil {
		return nil, err
	}
	client := s3.NewFromConfig(config, func(o *s3.Options) {
		o.HTTPClient, o.Region = s.s3Client, cmp.Or(o.Region, "us-east-1")
		if settings.Endpoint != "" {
			o.BaseEndpoint = new(string(settings.Endpoint))
		}
		o.UsePathStyle = *cmp.Or(settings.PathStyle, new(o.BaseEndpoint != nil))
		// Many compatible servers refuse the SDK's newer checksums. All know Content-MD5.
		o.RequestChecksumCalculation, o.ResponseChecksumValidation = aws.RequestChecksumCalculationWhenRequired, aws.ResponseChecksumValidationWhenRequired
		o.RetryMaxAttempts, o.Retryer = 0, retry.NewStandard(func(o *retry.StandardOptions) {
			o.MaxAttempts, o.RateLimiter = quickTries, ratelimit.None
			o.Backoff = retry.BackoffDelayerFunc(func(attempt int, _ error) (time.Duration, error) { return time.Duration(attempt) * quickBackoff, nil })
		})
	})
	opened, err := s3blob.OpenBucket(ctx, client, r.name, nil)
	b := newBucket(opened, s3Uploader{client, &r.name, s.partBytes, s.timeout}.upload, s3Answer)
	b.claim = func(ctx context.Context, key string, content []byte) error {
		sum := md5.Sum(content)
		_, err := client.PutObject(ctx, &s3.PutObjectInput{
			Bucket: &r.name, Key: &key, Body: bytes.NewReader(content), ContentMD5: new(base64.StdEncoding.EncodeToString(sum[:])), IfNoneMatch: new("*"),
		})
		return err
	}
	// The library escapes the slashes too, and writes a space as a plus, which not all servers undo.
	b.copy = func(ctx context.Context, from, to string) error {
		source := strings.NewReplacer("%2F", "/", "+", "%20").Replace(url.QueryEscape(r.name + "/" + from))
		_, err := client.CopyObject(ctx, &s3.CopyObjectInput{Bucket: &r.name, Key: &to, CopySource: &source})
		return err
	}
	b.s3 = client
	return b, err
}

func s3Answer(err error) answer {
	status, code := AWSAnswer(err)
	return answer{
		status: status, code: code,
		transient: code == "RequestTimeout" || code == "BadDigest" || code == "IncompleteBody" || code == "NoSuchUpload",
		noFile:    status == http.StatusNotFound && (code == "NoSuchKey" || code == "NoSuchVersion" || code == "NotFound"),
	}
}

type s3Uploader struct {
	client    *s3.Client
	bucket    *string
	partBytes int64
	timeout   time.Duration
}

func (u s3Uploader) upload(ctx context.Context, key string, from *os.File, sizeBytes int64) error {
	if sizeBytes <= u.partBytes {
		body, sum, err := section(from, 0, sizeBytes)
		if err == nil {
			_, err = u.client.PutObject(ctx, &s3.PutObjectInput{Bucket: u.bucket, Key: &key, Body: body, ContentMD5: sum})
		}
		return err
	}
	started, err := u.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: u.bucket, Key: &key})
	if err != nil {
		return err
	}
	partBytes := max(u.partBytes, sizeBytes/maxParts+1)
	parts := make([]types.CompletedPart, (sizeBytes+partBytes-1)/partBytes)
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(partsAtOnce)
	for i := range parts {
		group.Go(func() error {
			offset, number := int64(i)*partBytes, new(int32(i+1))
			body, sum, err := section(from, offset, min(partBytes, sizeBytes-offset))
			if err != nil {
				return err
			}
			sent, err := u.client.UploadPart(groupCtx, &s3.UploadPartInput{Bucket: u.bucket, Key: &key, UploadId: started.UploadId, PartNumber: number, Body: body, ContentMD5: sum})
			if err == nil {
				parts[i] = types.CompletedPart{ETag: sent.ETag, PartNumber: number}
			}
			return err
		})
	}
	if err = group.Wait(); err == nil {
		_, err = u.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
			Bucket: u.bucket, Key: &key, UploadId: started.UploadId, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
		})
	}
	if err != nil {
		// Parts are paid for until they are aborted, so this outlives a cancelled upload.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), min(u.timeout, 5*time.Second))
		defer cancel()
		_, _ = u.client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: u.bucket, Key: &key, UploadId: started.UploadId})
	}
	return err
}

func section(f *os.File, offset, length int64) (_ io.ReadSeeker, contentMD5 *string, _ error) {
	hash := md5.New()
	_, err := io.Copy(hash, io.NewSectionReader(f, offset, length))
	return io.NewSectionReader(f, offset, length), new(base64.StdEncoding.EncodeToString(hash.Sum(nil))), diskError(err)
}
