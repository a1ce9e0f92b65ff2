package wechat

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/md5"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/channel/internal/link"
)

const blockSize = aes.BlockSize

// An upload's types, which differ from an item's.
const (
	uploadImage = 1
	uploadVideo = 2
	uploadFile  = 3
)

// media is a file on Tencent's CDN.
type media struct {
	Param   string `json:"encrypt_query_param,omitempty"`
	Key     string `json:"aes_key,omitempty"`
	Packing int    `json:"encrypt_type,omitempty"`
	URL     string `json:"full_url,omitempty"`
}

type fileRef struct {
	Media  media  `json:"media"`
	HexKey string `json:"hex_key,omitempty"`
	Image  bool   `json:"image,omitempty"`
}

// key returns nil for an image that is not encrypted.
func (f fileRef) key() ([]byte, error) {
	if f.HexKey != "" {
		return hex.DecodeString(f.HexKey)
	}
	if f.Media.Key == "" && f.Image {
		return nil, nil
	}
	key, err := base64.StdEncoding.DecodeString(f.Media.Key)
	if len(key) == 2*blockSize {
		return hex.DecodeString(string(key))
	} else if err == nil && len(key) != blockSize {
		err = errors.New("the file came without a usable key")
	}
	return key, err
}

// cdn returns the address that the server gave if it is Tencent's, or else builds one.
func (c *client) cdn(given, path string, query url.Values) (string, error) {
	switch {
	case tencent(given, c.opts.CDNURL) || link.Trusted(given, c.opts.BaseURL):
		return given, nil
	case query.Get("encrypted_query_param") == "":
		return "", bus.Permanent(errors.New("the file has no address on WeChat's servers"))
	}
	return c.opts.CDNURL + path + "?" + query.Encode(), nil
}

// Download implements [bus.Downloader].
func (c *Channel) Download(ctx context.Context, ref string) (io.ReadCloser, error) {
	var f fileRef
	if err := json.Unmarshal([]byte(ref), &f); err != nil {
		return nil, bus.Permanent(err)
	}
	key, keyErr := f.key()
	address, err := c.cdn(f.Media.URL, "/download", url.Values{"encrypted_query_param": {f.Media.Param}})
	if err = errors.Join(keyErr, err); err != nil {
		return nil, bus.Permanent(err)
	}
	body, err := link.Get(ctx, c.files, address)
	if err != nil || key == nil {
		return body, link.Scrub(err)
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, bus.Permanent(errors.New("the file is larger than 100 MiB"))
	} else if err != nil {
		return nil, err
	}
	if data, err = decrypt(key, data); err != nil {
		return nil, bus.Permanent(err)
	}
	return io.NopCloser(bytes.NewReader(data)), nil
}

// upload stores a file on the CDN, and returns the item that names it.
func (c *Channel) upload(ctx context.Context, user string, f *bus.File) (item, error) {
	var random [2 * blockSize]byte
	rand.Read(random[:])
	key, fileKey := random[:blockSize], hex.EncodeToString(random[blockSize:])
	sealed, err := encrypt(key, f.Data)
	if err != nil {
		return item{}, err
	}
	stored := &content{Media: media{Key: base64.StdEncoding.EncodeToString(hex.AppendEncode(nil, key)), Packing: 1}}
	it, kind := wrap(stored, f, len(sealed))
	var slot struct {
		URL   string `json:"upload_full_url"`
		Param string `json:"upload_param"`
	}
	err = c.call(ctx, "getuploadurl", fields{
		"filekey": fileKey, "media_type": kind, "to_user_id": user, "aeskey": hex.EncodeToString(key), "no_need_thumb": true,
		"rawsize": len(f.Data), "rawfilemd5": fmt.Sprintf("%x", md5.Sum(f.Data)), "filesize": len(sealed),
	}, &slot)
	if err != nil {
		return item{}, err
	}
	address, err := c.cdn(slot.URL, "/upload", url.Values{"encrypted_query_param": {slot.Param}, "filekey": {fileKey}})
	if err == nil {
		stored.Media.Param, err = c.put(ctx, address, sealed)
	}
	return it, link.Scrub(err)
}

// wrap describes f in stored, and returns its item and its upload's type.
func wrap(stored *content, f *bus.File, sealedSize int) (item, int) {
	switch {
	case strings.HasPrefix(f.MediaType, "image/") && f.MediaType != "image/x-icon":
		stored.ImageSize = sealedSize
		return item{Type: itemImage, Image: stored}, uploadImage
	case f.MediaType == "video/mp4":
		stored.VideoSize = sealedSize
		return item{Type: itemVideo, Video: stored}, uploadVideo
	}
	stored.Name, stored.Length = f.Name, number(strconv.Itoa(len(f.Data)))
	return item{Type: itemFile, File: stored}, uploadFile
}

func (c *client) put(ctx context.Context, address string, sealed []byte) (param string, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(sealed))
	if err != nil {
		return "", err
	}
	req.Header.Set("Content-Type", "application/octet-stream")
	resp, err := c.api.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	if param, err = resp.Header.Get("X-Encrypted-Param"), link.Refusal(resp); err == nil && param == "" {
		err = errors.New("the CDN did not say where it put the file")
	}
	return param, err
}

// encrypt is AES in ECB mode with PKCS#7 padding, as the protocol demands.
func encrypt(key, plain []byte) ([]byte, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	pad := blockSize - len(plain)%blockSize
	data := slices.Concat(plain, bytes.Repeat([]byte{byte(pad)}, pad))
	for chunk := range slices.Chunk(data, blockSize) {
		block.Encrypt(chunk, chunk)
	}
	return data, nil
}

// decrypt undoes encrypt, in place.
func decrypt(key, data []byte) ([]byte, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	if len(data) == 0 || len(data)%blockSize != 0 {
		return nil, errors.New("the encrypted file is cut short")
	}
	for chunk := range slices.Chunk(data, blockSize) {
		block.Decrypt(chunk, chunk)
	}
	pad := int(data[len(data)-1])
	if pad == 0 || pad > blockSize || !bytes.HasSuffix(data, bytes.Repeat([]byte{byte(pad)}, pad)) {
		return nil, errors.New("the file does not match its key")
	}
	return data[:len(data)-pad], nil
}
