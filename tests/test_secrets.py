import pytest

from voice_context._secrets import mask

RANDOM = "Zx81Qw7LmN0pR5tYvB3cD9eF2gH4jK6a"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        *((f"use {p}{RANDOM} now", "use [masked] now") for p in ("sk-", "sk-ant-", "ghp_", "AIza")),
        *((f"({p}{RANDOM})", "([masked])") for p in ("xoxb-", "hf_", "sk_live_", "github_pat_")),
        ("AKIA" + "A1" * 8, "[masked]"),
        (f"eyJ{RANDOM}.{RANDOM}.{RANDOM}", "[masked]"),
        (
            f"a -----BEGIN RSA PRIVATE KEY-----\n{RANDOM}\n-----END RSA PRIVATE KEY----- b",
            "a [masked] b",
        ),
        (f"Authorization: Bearer {RANDOM}", "Authorization: Bearer [masked]"),
        ("postgres://app:p@ss@db.example/x", "postgres://app:[masked]@db.example/x"),
        ("DB_PASSWORD=swordfish", "DB_PASSWORD=[masked]"),
        ('{"apiKey": "swordfish"}', '{"apiKey": "[masked]"}'),
        ("the password is hunter22 now", "the password is [masked] now"),
    ],
)
def test_secrets_are_masked_once(text, masked):
    assert mask(text) == masked
    assert mask(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "Merged 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "550e8400-e29b-41d4-a716-446655440000",
        "task-1046 and risk-assessment-for-the-new-launch",
        "The secret: consistency. A password is required. max_tokens=100000",
        "Bearer authentication explained at https://example.com:8080/a@b",
        "API_KEY=$OPENAI_API_KEY",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text
