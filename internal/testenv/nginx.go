package testenv

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const nginxConf = `daemon off;
master_process off;
pid nginx.pid;
events {}
http {
  log_format short '$request_method $uri $status';
  access_log access.log short;
  client_body_temp_path body;
  proxy_temp_path body;
  fastcgi_temp_path body;
  uwsgi_temp_path body;
  scgi_temp_path body;
  server {
    listen %s;
    location = /ready { access_log off; return 204; }
    location / {
      root files;
      dav_methods PUT;
      create_full_put_path on;
      client_max_body_size 0;
      %s
    }
  }
}
`

// Nginx is a real nginx on loopback, serving as a remote cache.
type Nginx struct {
	URL string
	Dir string // holds ac/ and cas/

	t testing.TB
}

// StartNginx starts a server that ends with the test. directives are added to its location block.
func StartNginx(t testing.TB, directives string) *Nginx {
	t.Helper()
	dir := t.TempDir()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	conf := filepath.Join(dir, "nginx.conf")
	require.NoError(t, os.WriteFile(conf, fmt.Appendf(nil, nginxConf, listener.Addr(), directives), 0o644))
	Background(t, exec.Command(Tool(t, "nginx"), "-e", "stderr", "-p", dir, "-c", conf))
	// nginx writes this file once it listens.
	Await(t, "nginx starts", func() bool { return isFile(filepath.Join(dir, "nginx.pid")) })
	return &Nginx{URL: "http://" + listener.Addr().String(), Dir: filepath.Join(dir, "files"), t: t}
}

// sync returns once nginx's only process has dealt with all earlier requests.
func (n *Nginx) sync() {
	response, err := http.Get(n.URL + "/ready")
	require.NoError(n.t, err)
	require.NoError(n.t, response.Body.Close())
}

// Requests returns, and forgets, the requests so far, each like "GET /ac/HASH 404".
func (n *Nginx) Requests() []string {
	n.sync()
	path := filepath.Join(n.Dir, "..", "access.log")
	log, err := os.ReadFile(path)
	require.NoError(n.t, err)
	require.NoError(n.t, os.Truncate(path, 0))
	return strings.FieldsFunc(string(log), func(r rune) bool { return r == '\n' })
}
