// Package grant reconciles QwenAccessGrants, and reads the active ones for the
// workspace reconciler and the activator.
//
// A grant states who its user is, and only the admission policy in
// config/crd/policies proves that. So a grant gives access only once the
// reconciler has written Accepted to its status, which users cannot write, and
// the reconciler does that only after the API server has denied a forged grant
// in a dry run. The decision is final: a grant that was accepted stays valid
// without the policy, and a rejected grant does not become valid with it.
//
// The reconciler deletes a grant that is rejected or expired, whose workspace is
// gone, or whose user has lost the verb of its role. It sends no request while
// there are no grants.
package grant
