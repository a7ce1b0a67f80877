package cloud

import (
	"io"
	"net/http"
	"sync"
)

// lender lets a request read its body only until its reply is closed. net/http may go on reading
// after that, which would take bytes from the next try of an SDK that rewinds the same body, as Azure's does.
type lender struct{ client *http.Client }

func (l lender) Do(request *http.Request) (*http.Response, error) {
	if request.Body == nil || request.Body == http.NoBody {
		return l.client.Do(request)
	}
	body, lent := &loan{from: request.Body}, *request
	lent.Body, lent.GetBody = body, nil // GetBody rewinds it too.
	reply, err := l.client.Do(&lent)
	if err != nil {
		_ = body.Close()
		return nil, err
	}
	// Ending the loan sooner would break the connection under a reply that came early.
	reply.Body = endsLoan{reply.Body, body}
	return reply, nil
}

// loan is a reader whose Close waits for a Read under way, and refuses later ones.
type loan struct {
	mu   sync.Mutex
	from io.Reader
}

func (l *loan) Read(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.from == nil {
		return 0, http.ErrBodyReadAfterClose
	}
	return l.from.Read(p)
}

func (l *loan) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.from = nil
	return nil
}

type endsLoan struct {
	io.ReadCloser
	loan *loan
}

func (e endsLoan) Close() error {
	_ = e.loan.Close()
	return e.ReadCloser.Close()
}
