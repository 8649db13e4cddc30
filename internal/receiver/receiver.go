// Package receiver serves the webhook by which a push has a source fetched at once.
package receiver

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1" //nolint:gosec // Senders that were set up for Flux use it, and it is sound in an HMAC.
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	// AnnotationSecret on a source names the Secret, in its namespace, whose token a request must prove.
	AnnotationSecret = "keelson.dev/webhook-secret"
	tokenKey         = "token"
	// maxBody is what GitHub sends at most. A body is hashed as it arrives, and never held.
	maxBody = 25 << 20
)

// kinds are those of the sources that poll a server.
var kinds = flux.ServedSourceKinds().Where(func(kind flux.SourceKind) bool { return kind.Remote })

var hashes = map[string]func() hash.Hash{"sha1": sha1.New, "sha256": sha256.New, "sha512": sha512.New}

type receiver struct {
	// view answers from watches, so that a stranger's request costs the API server nothing.
	view *cluster.View
	log  *slog.Logger
}

// Handler serves POST /hook/KIND/NAMESPACE/NAME. It only annotates the source, so a standby can serve it too.
func Handler(view *cluster.View, log *slog.Logger) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /hook/{kind}/{namespace}/{name}", &receiver{view, log})
	return mux
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	at := slices.IndexFunc(kinds, func(kind flux.SourceKind) bool { return strings.EqualFold(kind.Kind, request.PathValue("kind")) })
	if at < 0 {
		http.Error(w, "the kind must be "+strings.ToLower(kinds.String()), http.StatusNotFound)
		return
	}
	kind := kinds[at].GroupKind()
	ref := object.NewRef(kind, request.PathValue("namespace"), request.PathValue("name"))
	source, err := r.view.Find(request.Context(), cluster.Query{Kind: kind}, ref)
	if err != nil {
		r.fail(w, ref, err)
		return
	}
	if source == nil || source.Annotations[AnnotationSecret] == "" {
		refuse(w)
		return
	}
	request.Body = http.MaxBytesReader(w, request.Body, maxBody)
	if err := r.authenticate(request, source); err != nil {
		r.log.Warn("refused a webhook", "source", ref.String(), "cause", err)
		refuse(w)
		return
	}
	if request.Header.Get("X-GitHub-Event") == "ping" {
		fmt.Fprintln(w, "pong")
		return
	}
	if err := flux.RequestReconcile(request.Context(), r.view.Cluster(), ref); err != nil {
		r.fail(w, ref, err)
		return
	}
	r.log.Info("a webhook asks for a fetch", "source", ref.String())
	w.WriteHeader(http.StatusAccepted)
}

// refuse gives one answer for every cause, so that it does not tell which sources exist.
func refuse(w http.ResponseWriter) {
	http.Error(w, "no source accepts this request; see the operator's log, and the annotation "+AnnotationSecret, http.StatusUnauthorized)
}

func (r *receiver) fail(w http.ResponseWriter, ref object.Ref, err error) {
	r.log.Error("cannot serve a webhook", "source", ref.String(), "error", err)
	http.Error(w, "the cluster cannot be reached; try again", http.StatusServiceUnavailable)
}

func (r *receiver) authenticate(request *http.Request, source *object.Object) error {
	ref := object.NewRef(object.Secret, source.Namespace, source.Annotations[AnnotationSecret])
	found, err := r.view.Get(request.Context(), ref)
	var secret corev1.Secret
	if found != nil {
		err = found.Decode(&secret)
	}
	if err != nil {
		return err
	}
	token := bytes.TrimSpace(secret.Data[tokenKey])
	if len(token) == 0 {
		return fmt.Errorf("%s does not exist, or has nothing under the key %s", ref, tokenKey)
	}
	return verify(request, token)
}

func verify(request *http.Request, token []byte) error {
	for _, header := range []string{"X-Hub-Signature-256", "X-Signature"} {
		algorithm, signature, signed := strings.Cut(request.Header.Get(header), "=")
		if !signed {
			continue
		}
		sent, err := hex.DecodeString(signature)
		if err != nil || hashes[algorithm] == nil {
			return fmt.Errorf("%s is not of the form sha256=HEX", header)
		}
		mac := hmac.New(hashes[algorithm], token)
		if _, err := io.Copy(mac, request.Body); err != nil {
			return fmt.Errorf("read the body: %w", err)
		}
		if !hmac.Equal(sent, mac.Sum(nil)) {
			return fmt.Errorf("%s does not match the token", header)
		}
		return nil
	}
	sent := request.Header.Get("X-Gitlab-Token")
	if sent == "" {
		return errors.New("it has no X-Hub-Signature-256, X-Signature or X-Gitlab-Token")
	}
	// Digests are compared, since a difference in length would show in the time taken.
	if got, want := sha256.Sum256([]byte(sent)), sha256.Sum256(token); !hmac.Equal(got[:], want[:]) {
		return errors.New("X-Gitlab-Token does not match the token")
	}
	return nil
}
