"""From a prompt to CLIP's text embedding."""

from functools import cache, lru_cache
from typing import Any

import open_clip
import torch
from torch import Tensor

from poda_nb.config.fields import clean_prompt
from poda_nb.errors import InputError

CONTEXT_LENGTH = 77


@cache
def _tokenizer() -> open_clip.SimpleTokenizer:
    return open_clip.SimpleTokenizer()


def sentences_for(prompt: str, templates: bool = True) -> list[str]:
    """The prompt inside each of the 80 ImageNet templates, or on its own."""
    prompt = clean_prompt(prompt)
    return [fill(prompt) for fill in open_clip.OPENAI_IMAGENET_TEMPLATES] if templates else [prompt]


@lru_cache(maxsize=256)
def tokenise(prompt: str, templates: bool = True) -> Tensor:
    """One row of tokens per sentence. A prompt that does not fit is refused, not cut."""
    tokenizer = _tokenizer()
    sentences = sentences_for(prompt, templates)
    own_tokens = set(tokenizer.encode(prompt))
    if not own_tokens:
        raise InputError(f"The prompt {prompt!r} is empty once CLIP has cleaned it.")
    if {tokenizer.sot_token_id, tokenizer.eot_token_id} & own_tokens:
        raise InputError("The prompt holds CLIP's start or end marker, which would cut it short.")
    longest = 2 + max(len(tokenizer.encode(sentence)) for sentence in sentences)
    if longest > CONTEXT_LENGTH:
        raise InputError(
            f"The prompt is too long for CLIP: it takes {longest} tokens"
            f"{' inside the longest template' if templates else ''}, and {CONTEXT_LENGTH} fit. "
            f"Remove about {longest - CONTEXT_LENGTH} words."
        )
    return tokenizer(sentences, context_length=longest)


@torch.no_grad()
def encode_sentences(model: Any, tokens: Tensor) -> Tensor:
    """open_clip's `encode_text` without the padding, which causal attention never reads."""
    tokens = tokens.to(model.positional_embedding.device)
    length = tokens.shape[1]
    hidden = model.token_embedding(tokens) + model.positional_embedding[:length]
    hidden = model.transformer(hidden, attn_mask=model.attn_mask[:length, :length])
    at_end_marker = hidden[torch.arange(len(tokens)), tokens.argmax(1)]
    return model.ln_final(at_end_marker) @ model.text_projection


def embed_prompt(model: Any, prompt: str, templates: bool = True) -> Tensor:
    """The mean over the templates, made unit length after averaging."""
    mean = encode_sentences(model, tokenise(prompt, templates)).mean(0)
    return mean / mean.norm()
