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
        ('password: "correct horse battery"', 'password: "[masked]"'),
        ("DB_PASSWORD=Tr0ub&dor3xyz", "DB_PASSWORD=[masked]"),
        ("https://example.com/?token=abcdef&page=2", "https://example.com/?token=[masked]&page=2"),
        ("**Password:** hunter2xyz", "**Password:** [masked]"),
        ("**API key**: 9f8e7d6c", "**API key**: [masked]"),
        ("login --password hunter2xyz now", "login --password [masked] now"),
        ("OPENAI_KEY=9f8e7d6c", "OPENAI_KEY=[masked]"),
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
        "The secret is 10-minute meetings. Our secret: 24-hour support",
        "http://localhost:3000?email=someone@example.com",
        "client(api_key=api_key, token=os.getenv('T'))",
        "API_KEY=$OPENAI_API_KEY",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text
