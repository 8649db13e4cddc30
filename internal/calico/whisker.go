package calico

import (
	"cmp"
	"fmt"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
)

const (
	whiskerName        = "whisker"
	whiskerBackendName = "whisker-backend"
	whiskerPairName    = "whisker-backend-key-pair"
	whiskerBundleName  = "whisker-ca-bundle"
	whiskerConfigName  = "whisker-nginx-config"
	whiskerPort        = 8081
	whiskerBackendPort = 3002
)

func whiskerComponent() component {
	return component{
		workload: func(spec CompanionSpec) workload {
			return workload{
				name: whiskerName, field: "whiskerDeployment", override: spec.WhiskerDeployment,
				containers: []string{whiskerName, whiskerBackendName}, extras: []string{priorityField, spreadField, gracePeriodField, strategyField},
			}
		},
		images: []string{whiskerImage, whiskerBackendImage}, pair: whiskerPairName, service: whiskerBackendName,
		bundle: whiskerBundleName, trusts: []string{goldmanePairName},
		check: (*computation).checkWhisker, render: renderer.whisker,
	}
}

func (c *computation) checkWhisker(metav1.ObjectMeta) {
	c.refuse(oneOf(specPath("notifications"), c.companionSpec.Notifications, operatorv1.Enabled, operatorv1.Disabled)...)
}

// whisker admits no ingress, since the page has no login.
func (r renderer) whisker() []KubeObject {
	goldmane := allowTo("TCP", policyPeer{Selector: selectApp(goldmaneName), Ports: []int32{goldmanePort}})
	return append(r.companionPolicy(whiskerName, policySpec{Egress: append([]policyRule{goldmane}, r.allowDNS()...)}),
		&corev1.ConfigMap{ObjectMeta: named(whiskerConfigName), Data: map[string]string{"default.conf": r.whiskerSite()}},
		service(whiskerName, whiskerName, corev1.ServicePort{Port: whiskerPort, TargetPort: intstr.FromInt32(whiskerPort)}),
		r.whiskerDeployment(),
	)
}

func (r renderer) whiskerDeployment() *appsv1.Deployment {
	var cluster clusterInformationSpec
	if stored := r.facts.clusterInformation.Get("", "default"); stored != nil {
		cluster = stored.Spec
	}
	var page, backend environment
	page.set("LOG_LEVEL", "INFO")
	page.set("CALICO_VERSION", cluster.CalicoVersion)
	page.set("CLUSTER_ID", cluster.ClusterGUID)
	page.set("CLUSTER_TYPE", cluster.ClusterType)
	page.set("NOTIFICATIONS", string(cmp.Or(r.companionSpec.Notifications, operatorv1.Enabled)))
	backend.set("LOG_LEVEL", "INFO")
	backend.set("PORT", strconv.Itoa(whiskerBackendPort))
	backend.set("GOLDMANE_HOST", goldmaneAddress(goldmaneHost+"."+r.certificates.domain))
	backend.set("TLS_CERT_PATH", "/"+whiskerPairName+"/tls.crt")
	backend.set("TLS_KEY_PATH", "/"+whiskerPairName+"/tls.key")

	site := configMapVolume(whiskerConfigName)
	site.Name = "nginx-config"
	return r.companionDeployment(1, appsv1.RecreateDeploymentStrategyType, corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		Tolerations: r.controlPlaneTolerations(criticalAddons()),
		Volumes:     []corev1.Volume{site, configMapVolume(whiskerBundleName)},
		Containers: []corev1.Container{{
			Name: whiskerName, Image: r.image(whiskerImage), Env: page, SecurityContext: unprivileged(),
			VolumeMounts: []corev1.VolumeMount{mountReadOnly(site.Name, "/etc/nginx/conf.d")},
		}, {
			Name: whiskerBackendName, Image: r.image(whiskerBackendImage), Env: backend, SecurityContext: unprivileged(),
			VolumeMounts: []corev1.VolumeMount{mountReadOnly(whiskerPairName, "/"+whiskerPairName), mountReadOnly(whiskerBundleName, bundleDir)},
		}},
	}})
}

// whiskerSite configures the nginx of Whisker's image: a single page, its settings, and a stream of flows from the backend.
func (r renderer) whiskerSite() string {
	listen := fmt.Sprintf("listen 0.0.0.0:%d;", whiskerPort)
	if r.Spec.CalicoNetwork.NodeAddressAutodetectionV6 != nil {
		listen += fmt.Sprintf("\n  listen [::]:%d ipv6only=on;", whiskerPort)
	}
	return fmt.Sprintf(`server {
  %s
  server_tokens off;
  root /usr/share/nginx/html;

  add_header Cache-Control "private, no-cache, must-revalidate" always;
  add_header Strict-Transport-Security "max-age=31536000; includeSubDomains" always;
  add_header X-Frame-Options sameorigin;

  location / {
    try_files $uri /index.html;
  }
  location = /config/config.json {
    alias /etc/config/config.json;
    default_type application/json;
  }
  location /whisker-backend/ {
    proxy_pass http://localhost:%d/;
    proxy_http_version 1.1;
    proxy_set_header Connection "";
    proxy_buffering off;
    proxy_read_timeout 24h;
    send_timeout 24h;
  }
}
`, listen, whiskerBackendPort)
}
