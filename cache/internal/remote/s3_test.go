package remote

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/cache/internal/store"
)

func TestWhereAnObjectLies(t *testing.T) {
	for _, c := range []struct{ address, endpoint, region, want string }{
		{"s3://team", "", "eu-west-1", "https://team.s3.eu-west-1.amazonaws.com/ac/"},
		{"s3://team.example/a+b/", "", "us-east-1", "https://s3.us-east-1.amazonaws.com/team.example/a%2Bb/ac/"},
		{"s3://team/hip", "", "cn-north-1", "https://team.s3.cn-north-1.amazonaws.com.cn/hip/ac/"},
		{"s3://team/hip", "https://example.org/store/", "auto", "https://example.org/store/team/hip/ac/"},
	} {
		address, err := url.Parse(c.address)
		require.NoError(t, err)
		assert.Equal(t, c.want+strings.Repeat("0", 64), newBucket(address).locate(c.endpoint, c.region, store.Entries, store.ID{}).String())
	}
}
