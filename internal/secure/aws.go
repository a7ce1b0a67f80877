package secure

import (
	"context"
	"io"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// AWSOptions are where every configuration of AWS's SDK starts. Its clients do not retry: waiting belongs to the caller, who can show it.
func AWSOptions(region string) []func(*config.LoadOptions) error {
	return []func(*config.LoadOptions) error{
		config.WithRegion(region), config.WithLogger(logging.Nop{}), config.WithRetryMaxAttempts(1),
		config.WithAPIOptions([]func(*middleware.Stack) error{hideWriteTo}),
	}
}

// hideWriteTo mends the SDK's wrapper of a request's body. Once a reply begins, its WriteTo gives io.EOF
// as an error. If net/http was still to look for the body's end, it then closes the connection under the reply.
func hideWriteTo(stack *middleware.Stack) error {
	hide := func(ctx context.Context, in middleware.BuildInput, next middleware.BuildHandler) (_ middleware.BuildOutput, _ middleware.Metadata, err error) {
		if request, ok := in.Request.(*smithyhttp.Request); ok {
			if body, ok := request.GetStream().(io.ReadSeeker); ok {
				if in.Request, err = request.SetStream(struct{ io.ReadSeeker }{body}); err != nil {
					return middleware.BuildOutput{}, middleware.Metadata{}, err
				}
			}
		}
		return next.HandleBuild(ctx, in)
	}
	return stack.Build.Add(middleware.BuildMiddlewareFunc("HideWriteTo", hide), middleware.After)
}
