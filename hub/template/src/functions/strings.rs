//! Functions on text.

use bytes::Bytes;

use super::Table;
use crate::env::Env;
use crate::error::Result;

pub(super) fn register(table: &mut Table) {
    table.pure("hasPrefix", |prefix: Bytes, text: Bytes| text.starts_with(&prefix));
    table.with_env("repeat", repeat);
}

fn repeat(env: &mut Env, count: i64, text: Bytes) -> Result<Vec<u8>> {
    let count = usize::try_from(count).map_err(|_| "the count is negative")?;
    env.budget.afford(count.saturating_mul(text.len()))?;
    Ok(text.repeat(count))
}
