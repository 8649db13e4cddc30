package sourcetest

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"maps"
	"testing"
	"time"

	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/testing/ca"
	"github.com/sigstore/sigstore-go/pkg/tlog"
)

// Issuer is the OIDC issuer in the certificates of a Sigstore.
const Issuer = "https://issuer.example.com"

// A Sigstore is sigstore-go's test authority, with its signatures in the forms that a registry holds.
type Sigstore struct {
	*ca.VirtualSigstore
	t testing.TB
}

// NewSigstore makes a certificate authority, a transparency log and a timestamp authority.
func NewSigstore(t testing.TB) *Sigstore {
	t.Helper()
	virtual, err := ca.NewVirtualSigstore()
	check(t, err)
	return &Sigstore{virtual, t}
}

// Trust is the content of a trusted root.
type Trust struct {
	Authorities  []root.CertificateAuthority
	Timestamps   []root.TimestampingAuthority
	Logs, CTLogs map[string]*root.TransparencyLog
}

// Trust has no CT log, since the authority records its certificates in none.
func (s *Sigstore) Trust() Trust {
	return Trust{Authorities: s.FulcioCertificateAuthorities(), Timestamps: s.TimestampingAuthorities(), Logs: s.RekorLogs()}
}

// JSON returns the trusted_root.json.
func (trust Trust) JSON(t testing.TB) []byte {
	t.Helper()
	for _, logs := range []map[string]*root.TransparencyLog{trust.Logs, trust.CTLogs} {
		for id, log := range logs {
			log.ID, _ = hex.DecodeString(id) // The authority leaves it in hex.
		}
	}
	trusted, err := root.NewTrustedRoot(root.TrustedRootMediaType01, trust.Authorities, trust.CTLogs, trust.Timestamps, trust.Logs)
	check(t, err)
	data, err := trusted.MarshalJSON()
	check(t, err)
	return data
}

type fields = map[string]any

func (s *Sigstore) json(value any) []byte {
	data, err := json.Marshal(value)
	check(s.t, err)
	return data
}

// A signing holds the parts of one signature.
type signing struct {
	certificate                 *x509.Certificate
	signature, stamp, body, set []byte
	entry                       tlog.RekorPayload
}

func (s *Sigstore) parts(entity *ca.TestEntity, err error) signing {
	s.t.Helper()
	check(s.t, err)
	// The getters of a TestEntity never fail.
	material, _ := entity.VerificationContent()
	content, _ := entity.SignatureContent()
	stamps, _ := entity.Timestamps()
	entries, _ := entity.TlogEntries()
	logged := entries[0].TransparencyLogEntry()
	p := signing{certificate: material.Certificate(), signature: content.Signature(), stamp: stamps[0], body: logged.GetCanonicalizedBody()}
	p.entry = tlog.RekorPayload{
		Body: base64.StdEncoding.EncodeToString(p.body), IntegratedTime: logged.GetIntegratedTime(),
		LogIndex: logged.GetLogIndex(), LogID: hex.EncodeToString(logged.GetLogId().GetKeyId()),
	}
	p.set, err = s.RekorSignPayload(p.entry)
	check(s.t, err)
	return p
}

// Signature is a layer of a .sig tag, by which the subject vouches for the manifest with that digest.
func (s *Sigstore) Signature(subject, manifestDigest string) Layer {
	s.t.Helper()
	return s.SignClaim(subject, Claim(manifestDigest), time.Now().Add(time.Minute))
}

// SignClaim is Signature for any claim, which reaches the log at the given time.
func (s *Sigstore) SignClaim(subject string, claim []byte, logged time.Time) Layer {
	s.t.Helper()
	p := s.parts(s.SignAtTime(subject, Issuer, claim, logged))
	authority := s.FulcioCertificateAuthorities()[0].(*root.FulcioCertificateAuthority)
	layer := classicLayer(claim, base64.StdEncoding.EncodeToString(p.signature))
	maps.Copy(layer.Annotations, map[string]string{
		"dev.sigstore.cosign/certificate":      string(pemOf("CERTIFICATE", p.certificate.Raw)),
		"dev.sigstore.cosign/chain":            string(pemOf("CERTIFICATE", authority.Intermediates[0].Raw)) + string(pemOf("CERTIFICATE", authority.Root.Raw)),
		"dev.sigstore.cosign/bundle":           string(s.json(fields{"SignedEntryTimestamp": p.set, "Payload": p.entry})),
		"dev.sigstore.cosign/rfc3161timestamp": string(s.json(fields{"SignedRFC3161Timestamp": p.stamp})),
	})
	return layer
}

// Bundle is a Sigstore bundle with a statement of the subject about the manifest with that digest.
func (s *Sigstore) Bundle(subject, manifestDigest, predicateType string) Layer {
	s.t.Helper()
	payload := statement(manifestDigest, predicateType)
	p := s.parts(s.Attest(subject, Issuer, payload))
	proof, err := s.GetInclusionProof(p.body)
	check(s.t, err)
	logID, _ := hex.DecodeString(p.entry.LogID)
	rootHash, _ := hex.DecodeString(*proof.RootHash)
	return Layer{MediaType: bundleMediaType, Data: s.json(fields{
		"mediaType":    bundleMediaType,
		"dsseEnvelope": fields{"payload": payload, "payloadType": payloadType, "signatures": []fields{{"sig": p.signature}}},
		"verificationMaterial": fields{
			"certificate":               fields{"rawBytes": p.certificate.Raw},
			"timestampVerificationData": fields{"rfc3161Timestamps": []fields{{"signedTimestamp": p.stamp}}},
			"tlogEntries": []fields{{
				"logId": fields{"keyId": logID}, "logIndex": p.entry.LogIndex, "integratedTime": p.entry.IntegratedTime,
				"kindVersion": fields{"kind": "dsse", "version": "0.0.1"}, "canonicalizedBody": p.body,
				"inclusionPromise": fields{"signedEntryTimestamp": p.set},
				"inclusionProof":   fields{"rootHash": rootHash, "treeSize": *proof.TreeSize, "checkpoint": fields{"envelope": *proof.Checkpoint}},
			}},
		},
	})}
}
