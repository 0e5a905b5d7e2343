package gitproxy

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"encoding/json/v2"
)

// lfsTransfer is a request that the LFS server instructed the client to make.
type lfsTransfer struct {
	Method string
	URL    string
	Header map[string]string
}

// transferCipher encrypts each lfsTransfer into the URL that the client
// receives. The client can neither read nor forge it, and the proxy stores nothing.
type transferCipher struct{ aead cipher.AEAD }

// newTransferCipher generates a key that lasts as long as the process.
func newTransferCipher() (transferCipher, error) {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // It never fails.
	block, err := aes.NewCipher(key)
	if err != nil {
		return transferCipher{}, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return transferCipher{aead}, err
}

func (c transferCipher) encryptTransfer(transfer lfsTransfer) (token string) {
	plaintext, _ := json.Marshal(transfer) // Its strings were decoded from JSON.
	return base64.RawURLEncoding.EncodeToString(c.aead.Seal(nil, nil, plaintext, nil))
}

func (c transferCipher) decryptTransfer(token string) (transfer lfsTransfer, isValid bool) {
	ciphertext, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil {
		return transfer, false
	}
	plaintext, err := c.aead.Open(nil, nil, ciphertext, nil)
	isValid = err == nil && json.Unmarshal(plaintext, &transfer) == nil
	return transfer, isValid
}
