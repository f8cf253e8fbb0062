//! Text that is paid for as it grows.

use bytes::Bytes;

use crate::Budget;
use crate::error::Result;

pub(crate) struct Buffer<'a> {
    pub(crate) budget: &'a mut Budget,
    bytes: Vec<u8>,
}

impl<'a> Buffer<'a> {
    pub(crate) fn new(budget: &'a mut Budget) -> Self {
        Self { budget, bytes: Vec::new() }
    }

    pub(crate) fn push(&mut self, text: impl AsRef<[u8]>) -> Result<()> {
        let text = text.as_ref();
        self.budget.allocate(text.len())?;
        self.bytes.extend_from_slice(text);
        Ok(())
    }

    pub(crate) fn fill(&mut self, byte: u8, count: usize) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        self.budget.allocate(count)?;
        self.bytes.append(&mut vec![byte; count]);
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub(crate) fn finish(self) -> Bytes {
        self.bytes.into_boxed_slice().into()
    }
}
