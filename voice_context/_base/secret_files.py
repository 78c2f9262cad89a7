"""The files that their names give away as secrets. They are not copied as drafts."""

from voice_context._base.globs import matches

_NAMES = """
    .env* *.env *.env.* .ssh/ .gnupg/ .aws/ secrets/ credentials/ id_rsa* id_ed25519* *.pem *.key
    *secret.* *secrets.* *password.* *passwords.* *credential.* *credentials.* *creds.*
    *token.txt *tokens.txt key.txt keys.txt *[-_.]key.txt *[-_.]keys.txt
    *apikey.* *apikeys.* *api?key.* *api?keys.* *recovery*codes* *backup*codes*
    id_ecdsa* id_dsa* ssh_host_*_key *.ppk *.p8 *.p12 *.pfx *.tfvars *.tfstate* /etc/*shadow*
    .netrc _netrc .npmrc .pypirc .pgpass .my.cnf .htpasswd .git-credentials .vault-token .*_history
    credentials .kube/ kubeconfig .azure/ .docker/config.json .config/gcloud/ .config/gh/
    auth.json token.json service?account*.json client_secret*.json
    sidecar.json sidecar-identity.json token-secret
"""


def is_secret_file(path: str) -> bool:
    """Give it from the project's root if it is below that: the names above say nothing of it."""
    return matches(path, _NAMES.split())
