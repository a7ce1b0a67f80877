package cloud

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	azureobject "github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"gocloud.dev/blob/azureblob"

	"github.com/tarnstream/tarn/internal/failure"
)

func (s *Store) openAzure(ctx context.Context, r root, settings Azure) (*bucket, error) {
	client, err := settings.client(r, azcore.ClientOptions{Transport: lender{s.client}, Retry: policy.RetryOptions{MaxRetries: quickTries - 1, RetryDelay: quickBackoff}})
	if err != nil {
		return nil, failure.Fatalf("the Azure credentials cannot be used: %w; check %s.azure", err, s.hints.key)
	}
	opened, err := azureblob.OpenBucket(ctx, client, nil)
	upload := func(ctx context.Context, key string, from *os.File, _ int64) error {
		_, err := client.NewBlockBlobClient(key).UploadFile(ctx, from, &blockblob.UploadFileOptions{Concurrency: partsAtOnce})
		return err
	}
	b := newBucket(opened, upload, azureAnswer)
	// It has no copy, because the target of Azure's is there, and empty, until that ends.
	b.claim = func(ctx context.Context, key string, content []byte) error {
		absent := &azureobject.AccessConditions{ModifiedAccessConditions: &azureobject.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETagAny)}}
		_, err := client.NewBlockBlobClient(key).UploadBuffer(ctx, content, &blockblob.UploadBufferOptions{AccessConditions: absent})
		return err
	}
	// The library respells a name that holds %, as those of Spark's partitions do, and would not find it.
	b.remove = func(ctx context.Context, key string) error {
		_, err := client.NewBlobClient(key).Delete(ctx, nil)
		return err
	}
	b.read = func(ctx context.Context, key string, offset, length int64) (io.ReadCloser, int64, error) {
		reply, err := client.NewBlobClient(key).DownloadStream(ctx, &azblob.DownloadStreamOptions{Range: azblob.HTTPRange{Offset: offset, Count: max(length, 0)}})
		if err != nil {
			return nil, 0, err
		}
		sizeBytes := *cmp.Or(reply.ContentLength, new(int64))
		if _, whole, ranged := strings.Cut(*cmp.Or(reply.ContentRange, new("")), "/"); ranged {
			sizeBytes, _ = strconv.ParseInt(whole, 10, 64) // The caller checks it against what arrives.
		}
		return reply.Body, sizeBytes, nil
	}
	return b, err
}

func (a Azure) client(r root, core azcore.ClientOptions) (*container.Client, error) {
	// A Data Lake account answers as a blob store too.
	service := cmp.Or(string(a.Endpoint), "https://"+strings.Replace(r.host, ".dfs.", ".blob.", 1))
	address, options := strings.TrimSuffix(service, "/")+"/"+r.name, &container.ClientOptions{ClientOptions: core}
	switch {
	case a.SASToken != "":
		return container.NewClientWithNoCredential(address+"?"+strings.TrimPrefix(a.SASToken, "?"), options)
	case a.AccountKey != "":
		account, _, _ := strings.Cut(r.host, ".")
		key, err := container.NewSharedKeyCredential(account, a.AccountKey)
		if err != nil {
			return nil, err
		}
		return container.NewClientWithSharedKeyCredential(address, key, options)
	}
	chain, err := azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{ClientOptions: core})
	if err != nil {
		return nil, err
	}
	return container.NewClient(address, chain, options)
}

func azureAnswer(err error) answer {
	if reply, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return answer{status: reply.StatusCode, code: reply.ErrorCode, noFile: reply.ErrorCode == "BlobNotFound"}
	}
	if refusal, ok := errors.AsType[*azidentity.AuthenticationFailedError](err); ok && refusal.RawResponse != nil {
		return answer{status: refusal.RawResponse.StatusCode, code: "to the request for a token"}
	} else if !ok && strings.Contains(err.Error(), "DefaultAzureCredential: failed to acquire a token") { // Its type is not exported.
		return answer{status: http.StatusUnauthorized, code: "(no Azure credentials were found)"}
	}
	return answer{}
}
