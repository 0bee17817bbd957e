//! The calls that change a keyring's members and keys. They travel over the sealed channel alone.

use bsse_client::{Amendment, Secret};
use bsse_wire::Failure;

use super::arguments::Arguments;

/// `None` if the call is of another kind.
pub fn amendment(arguments: &Arguments) -> Result<Option<Amendment>, Failure> {
    let text = |name| arguments.text(name).map(str::to_owned);
    let secret = |name| arguments.text(name).map(Secret::new);
    let access = |default| arguments.optional("access")?.unwrap_or(default).parse();
    Ok(Some(match arguments.call.function {
        "bsse_add_member" => Amendment::AddMember {
            member: text("member")?,
            password: secret("password")?,
            access: access("writer")?,
        },
        "bsse_revoke_member" => Amendment::RevokeMember { member: text("member")? },
        "bsse_trust_ca" => Amendment::TrustCa { pem: text("ca_pem")?, access: access("reader")? },
        "bsse_distrust_ca" => Amendment::DistrustCa { pem: text("ca_pem")? },
        "bsse_change_password" => {
            Amendment::ChangePassword { old: secret("old")?, new: secret("new")? }
        }
        "bsse_rotate_keys" => Amendment::RotateKeys,
        _ => return Ok(None),
    }))
}
