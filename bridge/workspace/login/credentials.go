package login

import (
	"time"

	"golang.org/x/oauth2"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/files"
)

// Credentials is the file from which the agent reads its tokens, and in which it refreshes them.
type Credentials struct {
	Tree *files.Tree
	Path string
}

// storedToken is the JSON format of the file.
type storedToken struct {
	AccessToken  string `json:"access_token"`
	RefreshToken string `json:"refresh_token,omitzero"`
	TokenType    string `json:"token_type"`
	ResourceURL  string `json:"resource_url,omitzero"`
	ExpiryDate   int64  `json:"expiry_date,omitzero"`
}

func (c Credentials) storeToken(token *oauth2.Token) (expiresAt int64, err error) {
	content := storedToken{AccessToken: token.AccessToken, RefreshToken: token.RefreshToken, TokenType: token.Type()}
	content.ResourceURL, _ = token.Extra("resource_url").(string)
	if !token.Expiry.IsZero() {
		content.ExpiryDate = token.Expiry.UnixMilli()
	}
	return content.ExpiryDate, c.Tree.WriteSecret(c.Path, wire.MustMarshal(content))
}

func (c Credentials) removeToken() error {
	if err := c.Tree.Remove(c.Path); !wire.HasCode(err, wire.CodePathNotFound) {
		return err
	}
	return nil
}

func (c Credentials) getStatus() []wire.AuthProvider {
	text, err := c.Tree.ReadText(c.Path, 1<<20)
	if wire.HasCode(err, wire.CodePathNotFound) {
		return nil
	}
	var content storedToken
	cell := wire.Cell{Kind: "auth_provider", Status: wire.CellOK}
	if err != nil || wire.Unmarshal([]byte(text), &content) != nil || content.AccessToken == "" {
		cell.Status, cell.Error = wire.CellError, c.Path+" holds no token: log in again"
	} else if content.RefreshToken == "" && content.ExpiryDate != 0 && content.ExpiryDate < time.Now().UnixMilli() {
		cell.Status, cell.Hint = wire.CellWarning, "the token has expired: log in again"
	}
	return []wire.AuthProvider{{Cell: cell, ProviderID: wire.ProviderQwenOAuth, ExpiresAt: content.ExpiryDate}}
}
