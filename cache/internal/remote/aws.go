package remote

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"gopkg.in/ini.v1"
)

const (
	// Outside EC2 nothing answers at the metadata address.
	metadataTimeout = time.Second
	// Credentials are renewed this long before they expire.
	renewalMargin = time.Minute
)

// awsSettings is what the address, the variables and the profile say, in that order.
type awsSettings struct {
	region, endpoint string
	transport        *http.Transport
	credentials      *aws.CredentialsCache
}

func loadAWSSettings(query url.Values) (*awsSettings, error) {
	profile, err := loadAWSProfile()
	if err != nil {
		return nil, err
	}
	s := &awsSettings{
		region:    cmp.Or(query.Get("region"), variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"), profile["region"], "us-east-1"),
		endpoint:  cmp.Or(namedEndpoint(query), profile["s3.endpoint_url"], profile["endpoint_url"]),
		transport: newTransport(),
	}
	if path := cmp.Or(variable("AWS_CA_BUNDLE"), profile["ca_bundle"]); path != "" {
		roots := x509.NewCertPool()
		if pem, err := os.ReadFile(path); err != nil || !roots.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("cannot read certificates from %s", path)
		}
		s.transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	s.credentials = aws.NewCredentialsCache(aws.CredentialsProviderFunc(s.findCredentials), func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = renewalMargin })
	return s, checkPlace(s.region, s.endpoint)
}

// variable drops the line end that a pasted secret often has.
func variable(name string) string { return strings.TrimSpace(os.Getenv(name)) }

func namedEndpoint(query url.Values) string {
	return cmp.Or(query.Get("endpoint"), variable("AWS_ENDPOINT_URL_S3"), variable("AWS_ENDPOINT_URL"))
}

func awsEndpoint(service, region string) string {
	endpoint := "https://" + service + "." + region + ".amazonaws.com"
	if strings.HasPrefix(region, "cn-") {
		endpoint += ".cn"
	}
	return endpoint
}

// loadAWSProfile merges the profile's sections of the config and credentials files.
// What its services section sets for S3 appears with the prefix "s3.".
func loadAWSProfile() (map[string]string, error) {
	name := cmp.Or(variable("AWS_PROFILE"), "default")
	home, _ := os.UserHomeDir()
	profile, found := map[string]string{}, name == "default"
	for _, source := range []struct{ variable, file string }{{"AWS_CONFIG_FILE", "config"}, {"AWS_SHARED_CREDENTIALS_FILE", "credentials"}} {
		path := cmp.Or(variable(source.variable), filepath.Join("/", home, ".aws", source.file))
		file, err := ini.LoadSources(ini.LoadOptions{Loose: true, InsensitiveKeys: true, AllowNestedValues: true, SpaceBeforeInlineComment: true}, path)
		if errors.Is(err, os.ErrPermission) {
			continue // a home that is not this user's, as in some containers
		} else if err != nil {
			return nil, fmt.Errorf("%s is not a valid AWS %s file", path, source.file) // err would quote a line
		}
		for _, heading := range []string{name, "profile " + name} {
			if section, err := file.GetSection(heading); err == nil {
				found = true
				for _, key := range section.Keys() {
					profile[key.Name()] = key.Value()
				}
			}
		}
		for _, line := range file.Section("services " + profile["services"]).Key("s3").NestedValues() {
			key, value, _ := strings.Cut(line, "=")
			profile["s3."+strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
	}
	if !found {
		return nil, fmt.Errorf("AWS_PROFILE names %q, which is in neither of AWS's files", name)
	}
	return profile, nil
}

// findCredentials goes down AWS's usual chain. With none found, requests are anonymous.
func (s *awsSettings) findCredentials(ctx context.Context) (aws.Credentials, error) {
	profile, err := loadAWSProfile() // anew, as a login may have rewritten it
	if err != nil {
		return aws.Credentials{}, err
	}
	container := variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")
	if relative := variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"); relative != "" {
		container = "http://169.254.170.2" + relative
	}
	switch {
	case variable("AWS_ACCESS_KEY_ID") != "":
		return fixedKeys(variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"), variable("AWS_SESSION_TOKEN"))
	case variable("AWS_WEB_IDENTITY_TOKEN_FILE") != "":
		return s.fromWebIdentity(ctx, variable("AWS_WEB_IDENTITY_TOKEN_FILE"), variable("AWS_ROLE_ARN"))
	case profile["web_identity_token_file"] != "":
		return s.fromWebIdentity(ctx, profile["web_identity_token_file"], profile["role_arn"])
	case profile["role_arn"] != "" || profile["sso_role_name"]+profile["login_session"] != "" && profile["aws_access_key_id"] == "":
		return fromProcess(ctx, "`aws configure export-credentials`, which this profile needs,", "aws", "configure", "export-credentials", "--format", "process")
	case profile["aws_access_key_id"] != "":
		return fixedKeys(profile["aws_access_key_id"], profile["aws_secret_access_key"], profile["aws_session_token"])
	case profile["credential_process"] != "":
		return fromProcess(ctx, "the profile's credential_process", "sh", "-c", profile["credential_process"])
	case container != "":
		return fromContainer(ctx, container)
	}
	ctx, cancel := context.WithTimeout(ctx, metadataTimeout)
	defer cancel()
	keys, _ := ec2rolecreds.New().Retrieve(ctx) // honours AWS_EC2_METADATA_DISABLED
	return keys, nil
}

func fixedKeys(id, secret, token string) (aws.Credentials, error) {
	if secret == "" {
		return aws.Credentials{}, errors.New("the AWS access key has no secret key")
	}
	return aws.Credentials{AccessKeyID: id, SecretAccessKey: secret, SessionToken: token}, nil
}

func fromProcess(ctx context.Context, what string, args ...string) (aws.Credentials, error) {
	keys, err := processcreds.NewProviderCommand(processcreds.NewCommandBuilderFunc(func(ctx context.Context) (*exec.Cmd, error) {
		return exec.CommandContext(ctx, args[0], args[1:]...), nil
	})).Retrieve(ctx)
	if err != nil {
		return keys, errors.New(what + " gave no credentials") // err may quote its output
	}
	return keys, nil
}

func fromContainer(ctx context.Context, endpoint string) (aws.Credentials, error) {
	keys, err := endpointcreds.New(endpoint, func(o *endpointcreds.Options) {
		o.AuthorizationToken = variable("AWS_CONTAINER_AUTHORIZATION_TOKEN")
		if token, err := os.ReadFile(variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")); err == nil {
			o.AuthorizationToken = strings.TrimSpace(string(token))
		}
	}).Retrieve(ctx)
	if err != nil {
		return keys, errors.New("the container's endpoint gave no AWS credentials") // its address is a secret
	}
	return keys, nil
}

// fromWebIdentity trades a token of Kubernetes or a CI service for credentials. The request needs no signature.
func (s *awsSettings) fromWebIdentity(ctx context.Context, tokenFile, role string) (keys aws.Credentials, err error) {
	token, err := os.ReadFile(tokenFile)
	if err != nil {
		return keys, err
	}
	form := url.Values{
		"Action": {"AssumeRoleWithWebIdentity"}, "Version": {"2011-06-15"}, "RoleArn": {role},
		"RoleSessionName": {cmp.Or(variable("AWS_ROLE_SESSION_NAME"), "hipbuild")}, "WebIdentityToken": {strings.TrimSpace(string(token))},
	}
	endpoint := cmp.Or(variable("AWS_ENDPOINT_URL_STS"), variable("AWS_ENDPOINT_URL"), awsEndpoint("sts", s.region))
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, strings.NewReader(form.Encode()))
	if err != nil {
		return keys, withoutURL(err)
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := roundTrip(s.transport, request)
	if err != nil {
		return keys, err
	}
	defer response.Body.Close()
	var answer struct {
		Keys struct {
			ID              string `xml:"AccessKeyId"`
			SecretAccessKey string
			SessionToken    string
			Expiration      time.Time
		} `xml:"AssumeRoleWithWebIdentityResult>Credentials"`
	}
	if xml.NewDecoder(io.LimitReader(response.Body, errorPageLimit)).Decode(&answer) != nil || answer.Keys.ID == "" {
		return keys, fmt.Errorf("STS gave no credentials for the web identity: it answered %d", response.StatusCode)
	}
	keys, err = fixedKeys(answer.Keys.ID, answer.Keys.SecretAccessKey, answer.Keys.SessionToken)
	keys.CanExpire, keys.Expires = true, answer.Keys.Expiration
	return keys, err
}
