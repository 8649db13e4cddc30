package sops

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	getsops "github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/aes"
	"github.com/getsops/sops/v3/logging"
)

// silence stops the sops module's logs, which go to standard error and quote a file's comments.
var silence = sync.OnceFunc(func() {
	for _, logger := range logging.Loggers {
		logger.SetOutput(io.Discard)
	}
})

// decrypt decrypts a file, or a built object, of which neither the MAC nor the comments are left.
func (d *Decrypter) decrypt(data []byte, from, to format, built bool) ([]byte, error) {
	silence()
	tree, err := load(data, from)
	if err != nil {
		return nil, err
	}
	key, err := d.dataKey(tree.Metadata)
	if errors.Is(err, ErrNoKey) && d.StandIn != nil && !slices.ContainsFunc(tree.Branches, isNameless) {
		d.StandIn()
		return emit(withStandIns(tree.Branches), to)
	} else if err != nil {
		return nil, err
	}
	d.Salts = append(d.Salts, fmt.Sprintf("%x", sha256.Sum256(append([]byte("keelson salt"), key...))))
	c := &cipher{Cipher: aes.NewCipher(), secrets: map[string]string{}}
	ciphertexts := make([][]string, len(tree.Branches))
	for i, document := range tree.Branches {
		ciphertexts[i] = ciphertextsIn(document)
	}
	if m := &tree.Metadata; built && m.EncryptedCommentRegex+m.UnencryptedCommentRegex != "" {
		m.EncryptedCommentRegex, m.UnencryptedCommentRegex = "", ""
		replaceLeaves(tree.Branches[0], c.setAside)
	}
	mac, err := tree.Decrypt(key, c)
	if err != nil {
		return nil, c.explain(err)
	}
	for i, document := range tree.Branches {
		// A Secret is masked as a whole. Looking for its values elsewhere would only blank out common words.
		if kind := field[string](document, "kind"); kind != "Secret" {
			d.remember(c.secretsOf(ciphertexts[i]), kind != "")
		}
	}
	if !built {
		recorded, err := c.Decrypt(tree.Metadata.MessageAuthenticationCode, key, tree.Metadata.LastModified.Format(time.RFC3339))
		if err != nil || recorded != mac {
			return nil, errors.New("it was changed without sops, so its MAC does not match; edit it with sops")
		}
	}
	return emit(tree.Branches, to)
}

// cipher is the sops module's, but it notes what it decrypts, and its errors name the field and not the value.
type cipher struct {
	aes.Cipher
	// secrets holds, by their ciphertext, the values that must not be shown.
	secrets map[string]string
	// clear holds the values that setAside has replaced by their index.
	clear   []any
	refusal error
}

// setAside lets a clear value pass where comments said what is encrypted, and kustomize has dropped them.
func (c *cipher) setAside(value any) any {
	if text, _ := value.(string); IsCiphertext(text) || value == nil {
		return value
	}
	c.clear = append(c.clear, value)
	return strconv.Itoa(len(c.clear) - 1)
}

// Decrypt implements the sops module's Cipher. path is the keys that lead to the value, each followed by a colon.
func (c *cipher) Decrypt(ciphertext string, key []byte, path string) (any, error) {
	if i, err := strconv.Atoi(ciphertext); err == nil && c.clear != nil {
		return c.clear[i], nil
	}
	// The module panics on the type bytes, which old versions of the program wrote.
	value, err := c.Cipher.Decrypt(strings.ReplaceAll(ciphertext, ",type:bytes]", ",type:str]"), key, path)
	if err != nil {
		problem := "%s has a plaintext value that should be encrypted; edit it with sops, and do not patch it"
		if IsCiphertext(ciphertext) {
			problem = "the value of %s was changed, or moved there from another field or file; edit it with sops"
		}
		c.refusal = fmt.Errorf(problem, strings.ReplaceAll(strings.TrimSuffix(path, ":"), ":", "."))
		return nil, c.refusal
	}
	top, _, _ := strings.Cut(path, ":")
	if _, isBool := value.(bool); !isBool && !isComment(value) && !slices.Contains([]string{"apiVersion", "kind", "metadata"}, top) {
		text, _ := getsops.ToBytes(value) // It knows every type that the cipher returns.
		c.secrets[ciphertext] = string(text)
	}
	return value, nil
}

// explain replaces an error of the module's walk, which keeps only the text of its cause.
func (c *cipher) explain(err error) error {
	switch {
	case c.refusal != nil && strings.HasSuffix(err.Error(), c.refusal.Error()):
		return c.refusal
	case strings.Contains(err.Error(), "Expected encrypted value"):
		return errors.New("it has a plaintext number or boolean that should be encrypted; edit it with sops, and do not patch it")
	}
	return errMalformed
}

func (c *cipher) secretsOf(ciphertexts []string) (values []string) {
	for _, ciphertext := range ciphertexts {
		if value := c.secrets[ciphertext]; value != "" {
			values = append(values, value)
		}
	}
	return values
}

func ciphertextsIn(document getsops.TreeBranch) (found []string) {
	replaceLeaves(document, func(value any) any {
		if text, _ := value.(string); IsCiphertext(text) {
			found = append(found, text)
		}
		return value
	})
	return found
}

// replaceLeaves changes maps and lists in place.
func replaceLeaves(value any, replace func(any) any) any {
	switch value := value.(type) {
	case getsops.TreeBranch:
		for i := range value {
			value[i].Value = replaceLeaves(value[i].Value, replace)
		}
	case []any:
		for i := range value {
			value[i] = replaceLeaves(value[i], replace)
		}
	default:
		return replace(value)
	}
	return value
}

// timeAsText mends a time of the metadata whose quotes a formatter has removed.
func timeAsText(value any) any {
	if moment, isTime := value.(time.Time); isTime {
		return moment.Format(time.RFC3339)
	}
	return value
}

// field returns the zero value if there is no such field of that type.
func field[T any](branch getsops.TreeBranch, key string) (value T) {
	if i := slices.IndexFunc(branch, func(item getsops.TreeItem) bool { return item.Key == key }); i >= 0 {
		value, _ = branch[i].Value.(T)
	}
	return value
}

func isComment(value any) bool {
	_, is := value.(getsops.Comment)
	return is
}
