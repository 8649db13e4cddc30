// Package content keeps what `keelson apply` read from disk in the cluster, so that an operator can
// go on from it. Each piece is named by its set and its digest, and is split over immutable Secrets.
package content

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	// MaxSize bounds one piece of content before compression.
	MaxSize = 256 << 20

	// secretType ends in the format's version: gzip, split in order.
	secretType corev1.SecretType = typePrefix + "1"
	typePrefix                   = "keelson.dev/content.v"
	chunkSize                    = 768 << 10

	labelSet          = "keelson.dev/content-of"
	labelName         = "keelson.dev/content"
	annotationCount   = "keelson.dev/chunks"
	annotationRenewed = "keelson.dev/renewed-at"
	dataKey           = "chunk"

	setDigits, digestDigits = 12, 40
)

// Digest returns "sha256:" and the hash of data.
func Digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

// Name returns the name of a set's content with the given digest.
func Name(set, digest string) string {
	return setKey(set) + "-" + fmt.Sprintf("%.*s", digestDigits, digest[min(len(digest), len("sha256:")):])
}

// WithoutSet returns the part of a name that is the same in every set which has that content.
func WithoutSet(name string) string {
	_, digest, _ := strings.Cut(name, "-")
	return digest
}

// BelongsTo reports whether a name is that of a set's content.
func BelongsTo(name, set string) bool { return strings.HasPrefix(name, setKey(set)+"-") }

// Key is what stands for the set in Name, for content whose owner may be of another kind.
func Key(kind, name string) string {
	if kind == keelsonv1.AddonSetKind {
		return name
	}
	return kind + "/" + name
}

func setKey(set string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(set)))[:setDigits] }

func chunkRef(name string, index int) object.Ref {
	return object.NewRef(object.Secret, keelsonv1.SystemNamespace, fmt.Sprintf("keelson-%s-%d", name, index))
}

type missingError struct{ chunk object.Ref }

func (e missingError) Error() string { return e.chunk.String() + " does not exist" }

// Missing returns the Secret whose absence made Read fail.
func Missing(err error) (object.Ref, bool) {
	missing, ok := errors.AsType[missingError](err)
	return missing.chunk, ok
}

// Read returns a piece of content, checked against the digest in its name.
func Read(ctx context.Context, c *cluster.Cluster, name string) ([]byte, error) {
	record := format.Record{
		Name: chunkRef(name, 0).String(), Version: 1,
		Repair: fmt.Sprintf("delete the Secrets labelled %s=%s and run keelson apply again", labelName, name),
	}
	var packed bytes.Buffer
	for index, count := 0, 1; index < count; index++ {
		ref := chunkRef(name, index)
		chunk, err := c.Typed.CoreV1().Secrets(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil, missingError{ref}
		} else if err != nil {
			return nil, err
		}
		if err := record.CheckVersion(strings.TrimPrefix(string(chunk.Type), typePrefix)); err != nil {
			return nil, err
		}
		count, _ = strconv.Atoi(chunk.Annotations[annotationCount]) // The digest catches a wrong count.
		packed.Write(chunk.Data[dataKey])
	}
	var data []byte
	reader, err := gzip.NewReader(&packed)
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(reader, MaxSize))
	}
	if err != nil || len(name) <= setDigits || Name("", Digest(data))[setDigits:] != name[setDigits:] {
		return nil, record.Damaged()
	}
	return data, nil
}

// Store is the content of one set.
type Store struct {
	cluster *cluster.Cluster
	set     *object.Object
	key     string
	// chunks holds the Secrets that exist, by name.
	chunks map[string]storedChunk
}

type storedChunk struct {
	// content is the name of what the chunk is part of.
	content string
	// resourceVersion is that of the Secret at Open, or nil if this store has written it since.
	resourceVersion *string
}

// Open lists what is stored for a set. The set owns it, so it goes when the set does.
func Open(ctx context.Context, c *cluster.Cluster, set *object.Object) (*Store, error) {
	key := Key(set.Kind, set.Name)
	list, err := c.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(keelsonv1.SystemNamespace).
		List(ctx, metav1.ListOptions{LabelSelector: labelSet + "=" + setKey(key)})
	if err != nil {
		return nil, fmt.Errorf("list the stored content: %w", err)
	}
	store := &Store{cluster: c, set: set, key: key, chunks: map[string]storedChunk{}}
	for _, chunk := range list.Items {
		if slices.ContainsFunc(chunk.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == set.UID }) {
			store.chunks[chunk.Name] = storedChunk{content: chunk.Labels[labelName], resourceVersion: new(chunk.ResourceVersion)}
		} else if err := store.delete(ctx, chunk.Name); err != nil {
			// It belongs to an earlier set of this name, and the garbage collector is about to take it.
			return nil, err
		}
	}
	return store, nil
}

// Renew is called before Put for data that the set does not name yet. If that is left from an earlier
// revision, another command may be sweeping it. A change of its Secrets makes that Sweep pass over them.
func (s *Store) Renew(ctx context.Context, data []byte) error {
	name := Name(s.key, Digest(data))
	renewal := metav1.ObjectMeta{Annotations: map[string]string{annotationRenewed: time.Now().UTC().Format(time.RFC3339Nano)}}
	swept := false
	for secret, chunk := range s.chunks {
		if chunk.content != name {
			continue
		}
		_, err := s.cluster.PatchMetadata(ctx, object.NewRef(object.Secret, keelsonv1.SystemNamespace, secret), renewal)
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("store the content: %w", err)
		}
		s.chunks[secret], swept = storedChunk{content: name}, swept || err != nil
	}
	if swept {
		delete(s.chunks, chunkRef(name, 0).Name) // So Put stores it again.
	}
	return nil
}

// Put stores data unless it is there. The first chunk is written last, and so vouches for the rest.
func (s *Store) Put(ctx context.Context, data []byte) error {
	name := Name(s.key, Digest(data))
	if _, stored := s.chunks[chunkRef(name, 0).Name]; stored {
		return nil
	}
	chunks, err := Chunks(s.key, data, chunkSize)
	if err != nil {
		return err
	}
	secrets := s.cluster.Typed.CoreV1().Secrets(keelsonv1.SystemNamespace)
	for _, chunk := range slices.Backward(chunks) {
		chunk.OwnerReferences = []metav1.OwnerReference{{APIVersion: s.set.APIVersion, Kind: s.set.Kind, Name: s.set.Name, UID: s.set.UID}}
		if _, err := secrets.Create(ctx, chunk, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("store the content: %w", err)
		}
		s.chunks[chunk.Name] = storedChunk{content: name}
	}
	return nil
}

// Chunks returns the Secrets that hold a piece of a set's content, with up to size bytes in each.
func Chunks(set string, data []byte, size int) (chunks []*corev1.Secret, err error) {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err = writer.Write(data)
	if err := errors.Join(err, writer.Close()); err != nil {
		return nil, err
	}
	name, parts := Name(set, Digest(data)), slices.Collect(slices.Chunk(packed.Bytes(), size))
	for index, part := range parts {
		chunks = append(chunks, &corev1.Secret{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: object.Secret.Kind},
			ObjectMeta: metav1.ObjectMeta{
				Namespace: keelsonv1.SystemNamespace, Name: chunkRef(name, index).Name,
				Labels:      map[string]string{labelSet: setKey(set), labelName: name},
				Annotations: map[string]string{annotationCount: strconv.Itoa(len(parts))},
			},
			Type: secretType, Immutable: ptr.To(true), Data: map[string][]byte{dataKey: part},
		})
	}
	return chunks, nil
}

// Sweep deletes the content that was there at Open or was Put since, and is not in use. It leaves what
// another command has renewed.
func (s *Store) Sweep(ctx context.Context, inUse map[string]bool) error {
	var unused []string
	for secret, chunk := range s.chunks {
		if !inUse[chunk.content] {
			unused = append(unused, secret)
		}
	}
	slices.Sort(unused) // First chunks first.
	for _, chunk := range unused {
		if err := s.delete(ctx, chunk); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) delete(ctx context.Context, chunk string) error {
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: s.chunks[chunk].resourceVersion}}
	err := s.cluster.Typed.CoreV1().Secrets(keelsonv1.SystemNamespace).Delete(ctx, chunk, options)
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("delete unused content: %w", err)
	}
	return nil
}
