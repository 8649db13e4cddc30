package sourcetest

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/go-openapi/runtime"
	"github.com/sigstore/rekor/pkg/generated/models"
	"github.com/sigstore/rekor/pkg/types"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/testing/ca"
	"github.com/sigstore/sigstore-go/pkg/tlog"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
)

// A SigstoreServer answers cosign as Fulcio and Rekor do, at one URL.
type SigstoreServer struct {
	URL string
	// Token is an identity token, which the server does not check.
	Token string
	Trust Trust

	sigstore  *Sigstore
	subject   string
	authority *root.FulcioCertificateAuthority
	key       crypto.Signer
}

// Serve starts a server that certifies any key as the subject's.
func (s *Sigstore) Serve(subject string) *SigstoreServer {
	s.t.Helper()
	top, topKey, err := ca.GenerateRootCa()
	check(s.t, err)
	intermediate, key, err := ca.GenerateFulcioIntermediate(top, topKey)
	check(s.t, err)
	authority := &root.FulcioCertificateAuthority{Root: top, Intermediates: []*x509.Certificate{intermediate}, ValidityPeriodStart: top.NotBefore}
	server := &SigstoreServer{Trust: s.Trust(), sigstore: s, subject: subject, authority: authority, key: key}
	server.Trust.Authorities = []root.CertificateAuthority{authority}
	part := func(value fields) string { return base64.RawURLEncoding.EncodeToString(s.json(value)) }
	server.Token = part(fields{"alg": "RS256"}) + "." + part(fields{"iss": Issuer, "sub": subject, "email": subject, "email_verified": true}) + ".c2ln"

	mux := http.NewServeMux()
	for pattern, handle := range map[string]func(http.ResponseWriter, []byte) error{
		"POST /api/v1/signingCert": server.certifyV1, "POST /api/v2/signingCert": server.certifyV2, "POST /api/v1/log/entries": server.log,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body) // A short one does not parse.
			if err := handle(w, body); err != nil {
				http.Error(w, err.Error(), http.StatusBadRequest)
			}
		})
	}
	listening := httptest.NewServer(mux)
	s.t.Cleanup(listening.Close)
	server.URL = listening.URL
	return server
}

// publicHalf stands for a private key of which only the public one is asked.
type publicHalf struct {
	crypto.Signer
	key crypto.PublicKey
}

func (p publicHalf) Public() crypto.PublicKey { return p.key }

// certify returns a chain in PEM.
func (s *SigstoreServer) certify(publicKey []byte) (chain []string, err error) {
	key, err := cryptoutils.UnmarshalPEMToPublicKey(publicKey)
	if err != nil {
		return nil, err
	}
	leaf, err := ca.GenerateLeafCert(s.subject, Issuer, time.Now(), publicHalf{key: key}, s.authority.Intermediates[0], s.key)
	if err != nil {
		return nil, err
	}
	for _, certificate := range []*x509.Certificate{leaf, s.authority.Intermediates[0], s.authority.Root} {
		chain = append(chain, string(pemOf("CERTIFICATE", certificate.Raw)))
	}
	return chain, nil
}

func (s *SigstoreServer) certifyV1(w http.ResponseWriter, body []byte) error {
	var request struct{ PublicKey struct{ Content []byte } }
	if err := json.Unmarshal(body, &request); err != nil {
		return err
	}
	chain, err := s.certify(request.PublicKey.Content)
	if err != nil {
		return err
	}
	w.WriteHeader(http.StatusCreated)
	_, err = io.WriteString(w, strings.Join(chain, ""))
	return err
}

func (s *SigstoreServer) certifyV2(w http.ResponseWriter, body []byte) error {
	var request struct {
		PublicKeyRequest struct{ PublicKey struct{ Content string } }
	}
	if err := json.Unmarshal(body, &request); err != nil {
		return err
	}
	chain, err := s.certify([]byte(request.PublicKeyRequest.PublicKey.Content))
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(fields{"signedCertificateEmbeddedSct": fields{"chain": fields{"certificates": chain}}})
}

func (s *SigstoreServer) log(w http.ResponseWriter, body []byte) error {
	proposed, err := models.UnmarshalProposedEntry(bytes.NewReader(body), runtime.JSONConsumer())
	if err != nil {
		return err
	}
	parsed, err := types.CreateVersionedEntry(proposed)
	if err != nil {
		return err
	}
	canonical, err := types.CanonicalizeEntry(s.sigstore.t.Context(), parsed)
	if err != nil {
		return err
	}
	id, idErr := s.sigstore.RekorLogID()
	entry := tlog.RekorPayload{Body: base64.StdEncoding.EncodeToString(canonical), IntegratedTime: time.Now().Unix(), LogID: id}
	promise, promiseErr := s.sigstore.RekorSignPayload(entry)
	proof, err := s.sigstore.GetInclusionProof(canonical)
	if err := errors.Join(idErr, promiseErr, err); err != nil {
		return err
	}
	proof.Hashes = []string{}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusCreated)
	return json.NewEncoder(w).Encode(fields{*proof.RootHash: fields{
		"body": entry.Body, "integratedTime": entry.IntegratedTime, "logID": id, "logIndex": entry.LogIndex,
		"verification": fields{"signedEntryTimestamp": promise, "inclusionProof": proof},
	}})
}
