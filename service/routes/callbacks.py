"""The secret by which a receiver knows a callback to be genuine."""

from fastapi import APIRouter, Response

from bayesd.schemas.jobs import SigningSecret
from bayesd.service.context import Shared

router = APIRouter(prefix="/callbacks/secret", tags=["jobs"])


@router.get("")
def get_callback_secret(context: Shared, response: Response) -> SigningSecret:
    """The secret that signs this owner's callbacks. It needs a full key."""
    response.headers["Cache-Control"] = "no-store"
    return SigningSecret(secret=context.callbacks.secret(context.owner))


@router.delete("", status_code=204)
def revoke_callback_secret(context: Shared) -> None:
    """Have all further attempts signed with a new secret."""
    context.callbacks.revoke_secret(context.owner)
