package main

import (
	"net/url"
	"os"
	"strings"
	"testing"

	"golang.org/x/net/http/httpproxy"
)

func TestProxyCredentialsSurviveAnyCharacter(t *testing.T) {
	const username, password = `EXAMPLE\svc@pki`, "p@ss/w#rd:?%20 é"
	for _, address := range []string{"http://proxy.example.com:3128", "proxy.example.com:3128", "http://old:old@proxy.example.com:3128/"} {
		t.Setenv("HTTP_PROXY", address)
		t.Setenv("HTTPS_PROXY", address)
		t.Setenv("PROXY_USERNAME", username+"\n")
		t.Setenv("PROXY_PASSWORD", password+"\r\n")
		if err := addProxyCredentials(); err != nil {
			t.Fatal(err)
		}
		proxyFor := (&httpproxy.Config{HTTPProxy: os.Getenv("HTTP_PROXY"), HTTPSProxy: os.Getenv("HTTPS_PROXY")}).ProxyFunc()
		for _, scheme := range []string{"http", "https"} {
			proxy, err := proxyFor(&url.URL{Scheme: scheme, Host: "ca.example.com"})
			if err != nil || proxy == nil {
				t.Fatalf("%s gives no proxy: %v", address, err)
			}
			if got, _ := proxy.User.Password(); got != password || proxy.User.Username() != username || proxy.Host != "proxy.example.com:3128" {
				t.Errorf("%s gives %s", address, proxy)
			}
		}
	}
}

func TestABadProxyURLIsRefusedWithoutItsPassword(t *testing.T) {
	t.Setenv("HTTP_PROXY", "")
	t.Setenv("HTTPS_PROXY", "http://user:hunter2/@proxy.example.com")
	t.Setenv("PROXY_USERNAME", "user")
	if err := addProxyCredentials(); err == nil || !strings.Contains(err.Error(), "HTTPS_PROXY") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}
