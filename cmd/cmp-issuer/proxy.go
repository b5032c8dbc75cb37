package main

import (
	"fmt"
	"net/url"
	"os"
	"strings"
)

// addProxyCredentials puts PROXY_USERNAME and PROXY_PASSWORD into the proxies' URLs, before net/http
// reads them. A pod's spec could join them too, but cannot escape a password's @, # or /.
func addProxyCredentials() error {
	// A value made from a file ends in a newline.
	username, password := strings.TrimRight(os.Getenv("PROXY_USERNAME"), "\r\n"), strings.TrimRight(os.Getenv("PROXY_PASSWORD"), "\r\n")
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY"} {
		address := os.Getenv(name)
		if address == "" || username == "" {
			continue
		}
		if !strings.Contains(address, "://") {
			address = "http://" + address // As net/http reads it.
		}
		proxy, err := url.Parse(address)
		if err != nil || proxy.Host == "" { // The parser's error would quote the URL, which may hold a password.
			return fmt.Errorf("%s is not a URL like http://proxy.example.com:3128: correct the chart's proxy values", name)
		}
		proxy.User = url.UserPassword(username, password)
		if err := os.Setenv(name, proxy.String()); err != nil {
			return err
		}
	}
	return nil
}
