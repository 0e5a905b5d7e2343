package browser

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestSignInURLEscapesTokenInFragment(t *testing.T) {
	if actual, expected := BuildSignInURL("https://shop.example.com/", "a+b/c=&#"), "https://shop.example.com/#token=a%2Bb%2Fc%3D%26%23"; actual != expected {
		t.Errorf("actual %s, expected %s", actual, expected)
	}
}

func TestBrowserCommandLineContainsNoToken(t *testing.T) {
	program := filepath.Join(t.TempDir(), "browser")
	if err := os.WriteFile(program, []byte("#!/bin/sh\nprintf %s \"$1\" > \"$0.link\"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("BROWSER", program)
	const targetURL = "https://shop.example.com/#token=secret"
	opened := make(chan error, 1)
	go func() { opened <- OpenURL(t.Context(), targetURL) }()
	var link []byte
	for len(link) == 0 && len(opened) == 0 {
		time.Sleep(5 * time.Millisecond)
		link, _ = os.ReadFile(program + ".link")
	}
	getRedirect := func() string {
		request, _ := http.NewRequest(http.MethodGet, string(link), nil)
		response, err := http.DefaultTransport.RoundTrip(request)
		if err != nil {
			return ""
		}
		defer response.Body.Close()
		return response.Header.Get("Location")
	}
	if first, second := getRedirect(), getRedirect(); first != targetURL || second != "" || strings.Contains(string(link), "secret") {
		t.Errorf("%s redirected to %q, then to %q", link, first, second)
	}
	if err := <-opened; err != nil {
		t.Error(err)
	}
}
