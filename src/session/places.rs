//! Places that all sessions draw on, and of which a tenant may hold only its share.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{AcquireError, OwnedSemaphorePermit, Semaphore};

use crate::tenant::Tenant;

/// A tenant's whole share. What it takes is counted in fractions of this, so that a share can be
/// changed while places are held.
const WHOLE: u32 = 1 << 28;

/// First come, first served.
pub struct Places {
    count: usize,
    free: Arc<Semaphore>,
    /// What each tenant has left of its share.
    shares: Mutex<HashMap<String, Arc<Semaphore>>>,
}

/// Places that are given back when it is dropped.
pub struct Held {
    _places: OwnedSemaphorePermit,
    _share: Option<OwnedSemaphorePermit>,
}

impl Places {
    pub fn new(count: usize) -> Self {
        let count = count.min(Semaphore::MAX_PERMITS);
        Self {
            count,
            free: Arc::new(Semaphore::new(count)),
            shares: Mutex::default(),
        }
    }

    pub fn try_take(&self, tenant: &Tenant, amount: usize) -> Option<Held> {
        let share = self.cost(tenant, amount);
        let share = share.map(|(left, cost)| left.try_acquire_many_owned(cost));
        let (free, amount) = (Arc::clone(&self.free), u32::try_from(amount).ok()?);
        Some(Held {
            _share: share.transpose().ok()?,
            _places: free.try_acquire_many_owned(amount).ok()?,
        })
    }

    /// Waits for one place. A tenant that is at its share waits aside, and holds up no other.
    pub async fn take(&self, tenant: &Tenant) -> Result<Held, AcquireError> {
        let share = match self.cost(tenant, 1) {
            Some((left, cost)) => Some(left.acquire_many_owned(cost).await?),
            None => None,
        };
        Ok(Held {
            _places: Arc::clone(&self.free).acquire_owned().await?,
            _share: share,
        })
    }

    pub fn taken(&self) -> usize {
        self.count - self.free.available_permits()
    }

    /// Sends away all who wait.
    pub fn close(&self) {
        self.free.close();
        self.shares.lock().values().for_each(|left| left.close());
    }

    /// What the tenant has left of its share, and how much of that so many places are.
    fn cost(&self, tenant: &Tenant, amount: usize) -> Option<(Arc<Semaphore>, u32)> {
        tenant.share?;
        let cost = amount.saturating_mul(WHOLE as usize) / tenant.part_of(self.count).max(1);
        let mut shares = self.shares.lock();
        let left = shares.entry(tenant.name.clone());
        let left = left.or_insert_with(|| Arc::new(Semaphore::new(WHOLE as usize)));
        Some((Arc::clone(left), cost.try_into().unwrap_or(WHOLE + 1)))
    }
}

#[cfg(test)]
mod tests {
    use std::iter;

    use super::*;
    use crate::tenant::Share;

    fn tenant(name: &str, parts: usize, among: usize) -> Tenant {
        Tenant {
            name: name.into(),
            share: Some(Share { parts, among }),
            ..Tenant::default()
        }
    }

    #[test]
    fn a_tenant_gets_exactly_its_share_and_all_together_no_more_than_there_is() {
        for (count, parts, among, each, rest) in [
            (0, 1, 2, 0, 0),
            (2, 1, 5, 1, 0),
            (7, 1, 3, 2, 3),
            (4096, 30, 100, 1228, 1640),
        ] {
            let places = Places::new(count);
            let take_all = |tenant| Vec::from_iter(iter::from_fn(|| places.try_take(&tenant, 1)));
            let [a, b] = ["a", "b"].map(|name| tenant(name, parts, among));
            let held = [a, b, Tenant::default()].map(take_all);
            assert_eq!(held.each_ref().map(Vec::len), [each, each, rest]);
        }
    }

    #[test]
    fn many_places_are_taken_at_once_or_not_at_all() {
        let (places, half) = (Places::new(100), tenant("a", 1, 2));
        assert!(places.try_take(&half, 51).is_none());
        assert!(places.try_take(&half, usize::MAX).is_none());
        assert!(places.try_take(&half, 50).is_some());
        assert_eq!(places.taken(), 0);
    }
}
