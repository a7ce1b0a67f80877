package catalog

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	icecatalog "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/glue"
	"github.com/aws/smithy-go"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake/store"
	"github.com/tarnstream/tarn/internal/lake/store/cloud"
	"github.com/tarnstream/tarn/internal/secure"
)

// glueTransient are the codes that may pass, though Glue sends them with status 400.
var glueTransient = []string{
	"ThrottlingException", "ConcurrentModificationException", "OperationTimeoutException", "InternalServiceException",
	"AlreadyExistsException", "EntityNotFoundException", "ResourceNotReadyException", "FederationSourceRetryableException",
}

func newGlue(s Settings, files store.Store) *pointers {
	timeout := time.Duration(s.Timeout)
	connect := func(ctx context.Context) (icecatalog.Catalog, error) {
		config, err := s.Glue.Load(ctx, "catalog.glue", timeout)
		if err != nil {
			return nil, err
		} else if config.Region == "" {
			return nil, failure.Fatalf("Glue's region is not known; set catalog.glue.region or AWS_REGION")
		}
		if s.Glue.Endpoint != "" {
			config.BaseEndpoint = new(string(s.Glue.Endpoint))
		}
		properties := glue.AwsProperties{}
		if s.Glue.CatalogID != "" {
			properties[glue.CatalogIdKey] = s.Glue.CatalogID
		}
		return glue.NewCatalog(glue.WithAwsConfig(config), glue.WithAwsProperties(properties))
	}
	return &pointers{files: files, connect: connect, refusal: glueRefusal, close: func() error { return nil }, limit: stepsPerCall * timeout, turn: make(chan struct{}, 1)}
}

func glueRefusal(err error) error {
	status, code := cloud.AWSAnswer(err)
	if strings.Contains(err.Error(), "is not an iceberg table") { // iceberg-go has no type for it.
		return failure.Fatalf("%w; choose another table.name", err)
	}
	if status == 0 {
		if err = secure.TransportError("Glue", "catalog.glue.endpoint", err); failure.ClassOf(err) == failure.Fatal {
			return err
		}
	}
	if status < http.StatusMultipleChoices || secure.IsOutage(status) || slices.Contains(glueTransient, code) {
		return nil
	}
	// Only these say what is wrong. The words about a bad signature repeat the session's token.
	if refusal, ok := errors.AsType[smithy.APIError](err); ok && (code == "AccessDeniedException" || code == "InvalidInputException") {
		code += ": " + refusal.ErrorMessage()
	}
	return failure.Fatalf("Glue answered %d %s; check catalog.glue, and what its credentials may do", status, code)
}

func isGlueNotFound(err error) bool {
	_, code := cloud.AWSAnswer(err)
	return code == "EntityNotFoundException"
}
