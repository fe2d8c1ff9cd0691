package testenv

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sigv4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/stretchr/testify/require"
)

// The account and the region of every MinIO.
const (
	MinIOKey    = "builder"
	MinIOSecret = "builder-secret"
	MinIORegion = "eu-west-1"
)

// MinIO is a real S3 server on loopback, with one bucket, "team".
type MinIO struct {
	URL string

	t testing.TB
}

// StartMinIO starts a server that ends with the test.
func StartMinIO(t testing.TB) *MinIO {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	server := exec.Command(PrefixTool(t, "s3", "minio"), "server", "--quiet", "--address", listener.Addr().String(), t.TempDir())
	server.Env = []string{
		"HOME=" + t.TempDir(), "MINIO_ROOT_USER=" + MinIOKey, "MINIO_ROOT_PASSWORD=" + MinIOSecret, "MINIO_SITE_REGION=" + MinIORegion,
		"MINIO_BROWSER=off", "MINIO_UPDATE=off", "MINIO_CI_CD=on",
	}
	Background(t, server)
	m := &MinIO{URL: "http://" + listener.Addr().String(), t: t}
	Await(t, "MinIO starts", func() bool {
		status, _ := m.Request(http.MethodPut, "/team", "s3", "")
		return status == http.StatusOK
	})
	return m
}

// Env leads a client to this server and to nothing else, and holds no credentials.
func (m *MinIO) Env() []string {
	return []string{
		"AWS_ENDPOINT_URL=" + m.URL, "AWS_REGION=" + MinIORegion, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=/dev/null", "AWS_SHARED_CREDENTIALS_FILE=/dev/null",
	}
}

// Request is made as the server's owner. Its status is zero if there was no answer.
func (m *MinIO) Request(method, path, service, body string) (status int, answer string) {
	request, err := http.NewRequest(method, m.URL+path, strings.NewReader(body))
	require.NoError(m.t, err)
	digest := sha256.Sum256([]byte(body))
	request.Header.Set("X-Amz-Content-Sha256", hex.EncodeToString(digest[:]))
	if service == "sts" {
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	keys := aws.Credentials{AccessKeyID: MinIOKey, SecretAccessKey: MinIOSecret}
	require.NoError(m.t, sigv4.NewSigner().SignHTTP(m.t.Context(), keys, request, hex.EncodeToString(digest[:]), service, MinIORegion, time.Now()))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	content, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(content)
}
