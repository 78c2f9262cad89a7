from voice_context._api.writes import Write as Write
from voice_context._api.writes import Writes as Writes
