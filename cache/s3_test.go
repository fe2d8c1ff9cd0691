package cache_test

import (
	"encoding/xml"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/testenv"
)

// useAWS replaces all of the caller's AWS settings.
func useAWS(t *testing.T, minio *testenv.MinIO, variables ...string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	for _, variable := range slices.Concat(minio.Env(), variables) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

func tempFile(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o755))
	return path
}

// before puts a filter in front of a server. It returns false to pass a request on.
func before(t *testing.T, server string, filter func(http.ResponseWriter, *http.Request) bool) string {
	behind, err := url.Parse(server)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(behind)
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		if !filter(w, r) {
			proxy.ServeHTTP(w, r)
		}
	})
}

func TestS3(t *testing.T) {
	minio := testenv.StartMinIO(t)
	owner := []string{"AWS_ACCESS_KEY_ID=" + testenv.MinIOKey, "AWS_SECRET_ACCESS_KEY=" + testenv.MinIOSecret + "\n"}
	requireRoundTrip := func(t *testing.T, address string) {
		want := publish(t, address, t.Name(), t.Name(), "")
		laptop := open(t, cache.Options{Remote: address})
		assert.False(t, laptop.hitsRemotely("absent"))
		got, ok := laptop.GetRemote(t.Context(), keyOf(t.Name()))
		require.True(t, ok, laptop.warnings)
		assert.Equal(t, want, got)
		assert.Equal(t, t.Name(), laptop.read(got.Files[0]))
		assert.Empty(t, laptop.warnings)
	}

	t.Run("a prefix of any characters", func(t *testing.T) {
		useAWS(t, minio, owner...)
		requireRoundTrip(t, "s3://team/gcc 14/a+b=c%25/é/")
		_, listing := minio.Request(http.MethodGet, "/team?list-type=2", "s3", "")
		assert.Contains(t, listing, "<Key>gcc 14/a+b=c%/é/ac/"+keyOf(t.Name()).String()+"</Key>")
	})

	var session struct {
		ID     string `xml:"AssumeRoleResult>Credentials>AccessKeyId"`
		Secret string `xml:"AssumeRoleResult>Credentials>SecretAccessKey"`
		Token  string `xml:"AssumeRoleResult>Credentials>SessionToken"`
	}
	_, answer := minio.Request(http.MethodPost, "/", "sts", "Action=AssumeRole&Version=2011-06-15")
	require.NoError(t, xml.Unmarshal([]byte(answer), &session))
	require.NotEmpty(t, session.Token, answer)
	sessionJSON := fmt.Sprintf(`{"Version": 1, "AccessKeyId": %q, "SecretAccessKey": %q, "SessionToken": %q, "Token": %[3]q, "Expiration": "2999-01-01T00:00:00Z"}`,
		session.ID, session.Secret, session.Token)
	printer := tempFile(t, "aws", "#!/bin/sh\necho '"+sessionJSON+"'\n")
	issuer := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.FormValue("WebIdentityToken") == "identity" && r.FormValue("RoleArn") == "role":
			fmt.Fprintf(w, "<R><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s</SecretAccessKey><SessionToken>%s</SessionToken>"+
				"<Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleWithWebIdentityResult></R>", session.ID, session.Secret, session.Token)
		case r.Header.Get("Authorization") == "pod":
			fmt.Fprint(w, sessionJSON)
		}
	})
	config := func(text string) string { return "AWS_CONFIG_FILE=" + tempFile(t, "config", text) }
	for name, variables := range map[string][]string{
		"a session":                {"AWS_ACCESS_KEY_ID=" + session.ID, "AWS_SECRET_ACCESS_KEY=" + session.Secret, "AWS_SESSION_TOKEN=" + session.Token},
		"a process":                {config("[default]\ncredential_process = " + printer)},
		"single sign-on":           {config("[default]\nsso_role_name = builder"), "PATH=" + filepath.Dir(printer)},
		"a container":              {"AWS_CONTAINER_CREDENTIALS_FULL_URI=" + issuer, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=" + tempFile(t, "token", "pod\n")},
		"a web identity":           {"AWS_WEB_IDENTITY_TOKEN_FILE=" + tempFile(t, "token", "identity\n"), "AWS_ROLE_ARN=role", "AWS_ENDPOINT_URL_STS=" + issuer},
		"keys, and a wrong region": append([]string{"AWS_REGION=us-west-2"}, owner...),
		"a profile": {
			"AWS_PROFILE=ci", "AWS_REGION=", config("[default]\nregion = bad region\n[profile ci]\nregion = " + testenv.MinIORegion + "\ns3 =\n  addressing_style = path\n"),
			"AWS_SHARED_CREDENTIALS_FILE=" + tempFile(t, "credentials", "\ufeff[ci] # ours\r\naws_access_key_id = "+testenv.MinIOKey+"\r\nAWS_SECRET_ACCESS_KEY="+testenv.MinIOSecret+"\r\n"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			useAWS(t, minio, variables...)
			requireRoundTrip(t, "s3://team")
		})
	}

	t.Run("the address wins over variables", func(t *testing.T) {
		useAWS(t, minio, append([]string{"AWS_ENDPOINT_URL=" + refusingAddress(t), "AWS_REGION=bad region"}, owner...)...)
		requireRoundTrip(t, "s3://team/x?region="+testenv.MinIORegion+"&endpoint="+minio.URL)
	})

	// refusing answers the first requests of a method in the server's place.
	refusing := func(method string, times int64, status int, code string) string {
		var seen atomic.Int64
		return "AWS_ENDPOINT_URL=" + before(t, minio.URL, func(w http.ResponseWriter, r *http.Request) bool {
			if r.Method != method || seen.Add(1) > times {
				return false
			}
			w.WriteHeader(status)
			fmt.Fprintf(w, "<Error><Code>%s</Code><Message>builder-secret</Message></Error>", code)
			return true
		})
	}
	t.Run("a busy server", func(t *testing.T) {
		useAWS(t, minio, append([]string{refusing(http.MethodPut, 2, 503, "SlowDown")}, owner...)...)
		requireRoundTrip(t, "s3://team")
	})
	t.Run("expired credentials are renewed", func(t *testing.T) {
		counted := tempFile(t, "aws", "#!/bin/sh\necho >>$0.runs\nexec "+printer)
		useAWS(t, minio, refusing(http.MethodPut, 1, 400, "ExpiredToken"), config("[default]\ncredential_process = "+counted))
		publish(t, "s3://team", t.Name(), t.Name())
		runs, _ := os.ReadFile(counted + ".runs")
		assert.Len(t, runs, 2)
	})

	status, answer := minio.Request(http.MethodPut, "/full", "s3", "")
	require.Equal(t, http.StatusOK, status, answer)
	status, answer = minio.Request(http.MethodPut, "/minio/admin/v3/set-bucket-quota?bucket=full", "s3", `{"quota": 1, "size": 1, "quotatype": "hard"}`)
	require.Equal(t, http.StatusOK, status, answer)
	for _, c := range []struct {
		warning, bucket string
		variables       []string
	}{
		{"SignatureDoesNotMatch", "team", []string{owner[0], "AWS_SECRET_ACCESS_KEY=wrong-secret"}},
		{"has no secret key", "team", owner[:1]},
		{"ExpiredToken", "team", append([]string{refusing(http.MethodGet, 100, 400, "ExpiredToken")}, owner...)},
		{"AccessDenied", "team", nil},
		{"NoSuchBucket", "other", owner},
		{"QuotaExceeded", "full", owner},
		{`names "absent"`, "team", []string{"AWS_PROFILE=absent"}},
		{"not a valid AWS config file", "team", []string{config("[default]\nbuilder-secret\n")}},
		{"credential_process gave no credentials", "team", []string{config("[default]\ncredential_process = echo builder-secret")}},
	} {
		t.Run(c.warning, func(t *testing.T) {
			useAWS(t, minio, c.variables...)
			u := open(t, cache.Options{Remote: "s3://" + c.bucket})
			assert.False(t, u.hitsRemotely("a"))
			u.put("a", "object")
			u.close()
			assert.True(t, u.hits("a"))
			require.Len(t, u.warnings, 1)
			assert.Contains(t, u.warnings[0], c.warning)
			assert.NotContains(t, u.warnings[0], "-secret")
		})
	}
}
