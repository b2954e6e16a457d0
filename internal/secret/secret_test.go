package secret

import (
	"encoding/base64"
	"encoding/hex"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestNames(t *testing.T) {
	for want, keys := range map[bool]string{
		true: "PASSWORD WEBPASSWORD PIHOLE_PW db.pass adminPassword JWT_SECRET SECRET_KEY_BASE ROOT_PASSWORD_SHA2 API_KEY2 ENCRYPTION_KEY APP_KEYS API_KEY_V1 REDIS_AUTH NEXT_PUBLIC_TOKEN",
		false: "PWD DB_PASSWORD_FILE DISABLE_PASSWORD_LOGIN ALLOW_EMPTY_PASSWORD TOKEN_TTL MAX_TOKEN PUBLIC_KEY KEYCLOAK_USER " +
			"COMPASS BYPASS AWS_ACCESS_KEY_ID SECRET_NAME SORT_KEY KEY SMTP_AUTH PUBLIC_KEYS",
	} {
		for key := range strings.FieldsSeq(keys) {
			if Is(key, "plum") != want {
				t.Errorf("%s: want %v", key, want)
			}
		}
	}
}

func TestValues(t *testing.T) {
	verdict := func(value string) string {
		switch {
		case !Is("PASSWORD", value):
			return "none"
		case IsPlaceholder(value):
			return "placeholder"
		case IsWeak(value):
			return "weak"
		}
		return "fine"
	}
	for want, values := range map[string]string{
		"none":        "true OFF n argon2 $DB_PASSWORD /run/secrets/db ./key file:/x https://vault.example.com/a site.pem",
		"placeholder": "changeme CHANGE_ME changePassword your-api-key <password> secret-goes-here TODO 9f2cXXXXX41b toBeModified xxxx 0000000000 abababababab",
		"weak":        "123 neko password Password123! postgres minioadmin 123456789 P@ssw0rd my-secret-key",
		"fine":        "purple-otter-lamp exchange-rate-horse 8d0f3b7a",
	} {
		for value := range strings.FieldsSeq(values) {
			if got := verdict(value); got != want {
				t.Errorf("%s: got %s, want %s", value, got, want)
			}
		}
	}
}

func TestRandomSecretsPass(t *testing.T) {
	random := rand.NewChaCha8([32]byte{5})
	for i := range 5000 {
		bytes := make([]byte, 12+i%32)
		_, _ = random.Read(bytes)
		for _, value := range []string{hex.EncodeToString(bytes), base64.StdEncoding.EncodeToString(bytes), base64.RawURLEncoding.EncodeToString(bytes)} {
			if IsPlaceholder(value) || IsWeak(value) {
				t.Fatalf("%s is refused", value)
			}
		}
	}
}

func TestInURL(t *testing.T) {
	for value, want := range map[string]string{
		"postgres://app:p%40ss@db/app": "p@ss", "redis://:a@b@cache": "a@b", "a=http://x/ b=amqp://u:p@q": "p",
		"jdbc:mysql://db/a?user=u&password=p": "p", "host=db password='p' user=u": "p", "Server=db;Password=p;": "p", "u:p@tcp(db)/a": "p",
		"--password=p": "", "https://host/?reset_password=1": "",
		"https://user@host": "", "http://host:80/a@b": "", "user:p@host": "",
	} {
		if got, _ := InURL(value); got != want {
			t.Errorf("%s: got %q", value, got)
		}
	}
}

func TestSettingsThatOnlyMentionASecret(t *testing.T) {
	for value, want := range map[string]bool{"changeme": true, "example.com": false, "example-app": false, "Reset your password": false} {
		if Is("PASSWORD_OF_SITE", value) != want {
			t.Errorf("%s: want %v", value, want)
		}
	}
}

func TestIssued(t *testing.T) {
	for key, want := range map[string]bool{"SMTP_PASSWORD": true, "GITEA_TOKEN": true, "GITEA_DB_PASSWORD": false, "JWT_SECRET": false} {
		if IsIssued(key) != want {
			t.Errorf("%s: want %v", key, want)
		}
	}
}
