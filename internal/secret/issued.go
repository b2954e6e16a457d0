package secret

import (
	"slices"
	"strings"
)

var (
	// issuers are words in the name of a secret that another party hands out.
	issuers = strings.Fields(`LICENSE CLIENT OAUTH OIDC LDAP SMTP IMAP MAIL EMAIL SMS BOT TUNNEL RECAPTCHA HCAPTCHA TURNSTILE
		ANTHROPIC OPENAI OPENROUTER GEMINI MISTRAL GROQ COHERE DEEPSEEK HF HUGGINGFACE GITHUB GITLAB GITEA BITBUCKET HUB
		SLACK DISCORD TELEGRAM JIRA AWS AZURE GOOGLE MICROSOFT FACEBOOK CLOUDFLARE CF BACKBLAZE WASABI LINODE SPACES TAILSCALE TS
		STRIPE SENDGRID MAILGUN POSTMARK RESEND TWILIO MAXMIND SENTRY SWYTCHCODE`)
	// ownUses mark the stack's own secret, even where it hosts one of those products itself.
	ownUses = strings.Fields("DB DATABASE POSTGRES MYSQL REDIS ROOT ADMIN JWT SESSION ENCRYPTION")
)

// IsIssued reports whether a key names a secret that comes from another party.
// No random value can stand in for it, and an empty one turns that integration off.
func IsIssued(key string) bool {
	words := wordsOf(key)
	hasAny := func(list []string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(list, word) })
	}
	return hasAny(issuers) && !hasAny(ownUses)
}
