package webhooks

import (
	mergepatch "github.com/evanphx/json-patch/v5"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// patched admits the request with the changes from before to after, and no others: fields that our
// Go types lack, or would spell differently (2160h as 2160h0m0s), stay as the author wrote them.
func patched(written []byte, before, after client.Object, warnings ...string) (admission.Response, error) {
	changes, err := client.MergeFrom(before).Data(after)
	if err != nil {
		return admission.Response{}, err
	}
	if string(changes) == "{}" {
		return admission.Allowed("").WithWarnings(warnings...), nil
	}
	changed, err := mergepatch.MergePatch(written, changes)
	if err != nil {
		return admission.Response{}, err
	}
	return admission.PatchResponseFromRaw(written, changed).WithWarnings(warnings...), nil
}
